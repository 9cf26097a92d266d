# One libFuzzer target for each parser of outside input.
dapple_add_fuzzer(conf conf.cpp ${PROJECT_SOURCE_DIR}/registry/conf_parser.cpp ${PROJECT_SOURCE_DIR}/registry/text.cpp)
