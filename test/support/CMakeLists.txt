# The harness for tests that use the public DAT 2.0 API. It supplies main().
add_library(dapple-test-support STATIC buffer.cpp checks.cpp environment.cpp main.cpp peer.cpp polling.cpp
  settings.cpp side.cpp thread.cpp)
# A fuzzer brings its own main(), so ours stays in an object of its own.
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(dapple-test-support PUBLIC dat2 GTest::gtest Threads::Threads)
list(TRANSFORM CMAKE_CROSSCOMPILING_EMULATOR REPLACE ".+" "\"\\0\"" OUTPUT_VARIABLE emulator)
list(JOIN emulator , emulator)
target_compile_definitions(dapple-test-support PRIVATE DAPPLE_EMULATOR=${emulator})
