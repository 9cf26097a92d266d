# One libFuzzer target for each parser of outside input.
