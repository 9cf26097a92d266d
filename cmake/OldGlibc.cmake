# Lets every target use what glibc 2.35 has, on one as old as 2.17.
include(CheckIncludeFile)
check_include_file(sys/rseq.h DAPPLE_HAS_RECENT_GLIBC)
if(DAPPLE_HAS_RECENT_GLIBC)
  return()
endif()

set(additions ${PROJECT_SOURCE_DIR}/base/old_glibc)
add_compile_options("SHELL:-include ${additions}/additions.h")
include_directories(SYSTEM ${additions})
# Programs too, so that they have no copy relocations: glibc 2.17's loader gets those wrong when it is run as a command.
add_compile_options(-fPIC)
# An object, because archives that come later in a link may need it too.
add_library(dapple-old-glibc OBJECT ${additions}/additions.c)
set_target_properties(dapple-old-glibc PROPERTIES C_VISIBILITY_PRESET hidden)
link_libraries($<BUILD_INTERFACE:$<TARGET_OBJECTS:dapple-old-glibc>> ${CMAKE_DL_LIBS} Threads::Threads)
