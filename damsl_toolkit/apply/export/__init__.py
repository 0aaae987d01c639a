"""A fitted model as one ONNX file.

`translation` makes a graph of each part: `tracing` records the model's own code, `folding`
evaluates what no query changes, and `quantising` makes the int8 backbones. `writing` makes the
file: `graphs` adds resizing and joins the parts, and `checking` compares the result with the model.
"""
