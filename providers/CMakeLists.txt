add_subdirectory(shm)
add_subdirectory(verbs)
add_subdirectory(net)
add_subdirectory(fabric)
