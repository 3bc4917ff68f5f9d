"""The command line: parse, call one library function, print. JAX is imported only inside commands."""
