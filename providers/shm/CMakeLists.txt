target_sources(dapple PRIVATE module.cpp)
