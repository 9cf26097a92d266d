add_executable(hello hello.c)
target_include_directories(hello PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hello PRIVATE dat2)
if(DAPPLE_SANITIZE)
  # Clang leaves the C++ half of its sanitizers out of a C program, and the library needs it.
  set_target_properties(hello PROPERTIES LINKER_LANGUAGE CXX)
endif()
