add_library(tool_common STATIC
  both_sides.cpp buffer.cpp channel.cpp dat.cpp endpoint.cpp error.cpp options.cpp pattern.cpp)
target_include_directories(tool_common PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tool_common PUBLIC DAPPLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(tool_common PUBLIC dat2 Threads::Threads)
