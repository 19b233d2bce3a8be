func.func @unfinished(
