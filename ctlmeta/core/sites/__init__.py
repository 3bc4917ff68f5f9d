"""What a site's file says of its rows, and one model from several such files. All of it is eager."""
