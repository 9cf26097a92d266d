# All that a transport may use. dapl/ adds its folder transport/.
dapple_add_part(dapple-base WHOLE_PROGRAM acceptor.cpp cpu.cpp failure.cpp fd.cpp fork.cpp idle_polling.cpp
  interface_name.cpp lock.cpp log.cpp memory.cpp memory_file.cpp network.cpp random.cpp reactor.cpp settings.cpp
  thread.cpp valgrind.cpp)
target_include_directories(dapple-base PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(dapple-base PUBLIC
  DAPPLE_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} DAPPLE_VERSION_MINOR=${PROJECT_VERSION_MINOR})
target_link_libraries(dapple-base PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The rest of the core, shared memory and the registry. Their folders add the sources.
dapple_add_part(dapple WHOLE_PROGRAM)
target_link_libraries(dapple PUBLIC dapple-base)

# Merging neighbouring fields into vector loads defeats store forwarding, and the load then waits for every
# earlier store, the message's included.
foreach(part dapple-base dapple)
  target_compile_options(${part} PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)
endforeach()
