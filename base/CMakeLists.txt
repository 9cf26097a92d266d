# The other folders add their sources to this target.
add_library(dapple SHARED cpu.cpp failure.cpp fd.cpp lock.cpp log.cpp memory.cpp network.cpp reactor.cpp
  settings.cpp)
dapple_private_library(dapple)
target_compile_definitions(dapple PUBLIC
  DAPPLE_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} DAPPLE_VERSION_MINOR=${PROJECT_VERSION_MINOR})
target_link_libraries(dapple PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
