"""Tables in, arrays out: reading, column roles, preparation, task selection and simulation."""
