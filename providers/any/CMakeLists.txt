target_sources(dapple PRIVATE choice.cpp device.cpp parts.cpp signpost.cpp)
