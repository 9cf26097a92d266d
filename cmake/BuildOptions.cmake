# Compiler settings and the build tree's layout, which mirrors an installed prefix.
option(DAPPLE_WERROR "Treat warnings as errors" OFF)
set(DAPPLE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${DAPPLE_WERROR}>:-Werror>)
if(CMAKE_UNITY_BUILD)
  # GCC takes each source file of a unity build for a header.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endif()
if(DAPPLE_SANITIZE)
  add_compile_options(-fsanitize=${DAPPLE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  # C clients may pass any integer as a DAT enumeration, and without -fstrict-enums no compiler minds.
  add_compile_options(-fno-sanitize=enum)
  add_link_options(-fsanitize=${DAPPLE_SANITIZE})
  # GCC warns that ThreadSanitizer ignores fences. Ours order memory that other processes share,
  # which it does not see at all.
  add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-tsan>)
endif()

find_package(Threads REQUIRED)

# libdapple and its plug-ins live in lib/dapple and find each other by relative path. They are never
# unloaded, because a client may dlclose them while a progress thread is running.
function(dapple_private_library target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${target} PRIVATE -fno-plt -fno-semantic-interposition)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dapple INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/dapple COMPONENT runtime)
endfunction()
