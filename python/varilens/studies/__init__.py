"""One folder a job. Work flows one way through each: `study` reads the inputs, `analysis`
computes the `findings`, and `report` and `figures` show them.
"""
