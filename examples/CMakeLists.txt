add_executable(hello hello.c)
target_include_directories(hello PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hello PRIVATE dat2)
