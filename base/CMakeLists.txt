# The other folders add their sources to this target.
add_library(dapple SHARED acceptor.cpp cpu.cpp failure.cpp fd.cpp idle_polling.cpp lock.cpp log.cpp
  memory.cpp network.cpp reactor.cpp settings.cpp)
dapple_private_library(dapple)
target_compile_definitions(dapple PUBLIC
  DAPPLE_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} DAPPLE_VERSION_MINOR=${PROJECT_VERSION_MINOR})
target_link_libraries(dapple PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})

# Merging neighbouring fields into vector loads defeats store forwarding, and the load then waits for every
# earlier store, the message's included.
target_compile_options(dapple PRIVATE -fno-tree-vectorize -fno-tree-slp-vectorize)

# A message crosses the core and the shared-memory transport several times, so they are optimised as one.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT DAPPLE_SANITIZE)
  include(CheckIPOSupported)
  check_ipo_supported(RESULT whole_program LANGUAGES CXX)
  set_target_properties(dapple PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${whole_program})
endif()
