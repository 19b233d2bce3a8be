"""A small code generator that turns a dispatch of linalg operations into the code of one GPU thread."""
