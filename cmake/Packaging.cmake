# What lets others find an installed Dapple, wherever its prefix is moved, and the packages.
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

configure_file(${CMAKE_CURRENT_LIST_DIR}/DappleConfig.cmake.in package/DappleConfig.cmake @ONLY)
write_basic_package_version_file(package/DappleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/Dapple COMPONENT development)

set(libraries dat2 dat)
set(api_versions 2.0 1.2)
foreach(library api_version IN ZIP_LISTS libraries api_versions)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/dat.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT Dapple)
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime development tools)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR}/lib)

# dapple_debian_package(COMPONENT NAME SECTION STOCK_PACKAGE DESCRIPTION)
# Each package takes the place of one of stock's. None holds a dat.conf, so the site's own stays.
macro(dapple_debian_package component name section stock description)
  set(CPACK_DEBIAN_${component}_PACKAGE_NAME ${name})
  set(CPACK_DEBIAN_${component}_PACKAGE_SECTION ${section})
  set(CPACK_DEBIAN_${component}_DESCRIPTION ${description})
  set(CPACK_DEBIAN_${component}_PACKAGE_PROVIDES "${stock} (= 2.1.10.1+dapple${PROJECT_VERSION})")
  set(CPACK_DEBIAN_${component}_PACKAGE_CONFLICTS ${stock})
  set(CPACK_DEBIAN_${component}_PACKAGE_REPLACES ${stock})
endmacro()
dapple_debian_package(RUNTIME libdapple libs libdapl2 "The DAT 2.0 and 1.2 libraries and their providers.")
dapple_debian_package(DEVELOPMENT libdapple-dev libdevel libdapl-dev "Headers and manual pages for the DAT API.")
dapple_debian_package(TOOLS dapple-utils net dapl2-utils "datinfo, datperf, datstat, dtest and dapltest.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS "libibverbs1, librdmacm1")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS "libfabric1 (>= 1.17)")
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS "libdapple (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_TOOLS_PACKAGE_DEPENDS "libdapple (= ${PROJECT_VERSION})")

# MPI libraries dlopen the unversioned links, so they are in the run-time package; stock has them in
# its development package.
string(APPEND CPACK_DEBIAN_RUNTIME_PACKAGE_REPLACES ", libdapl-dev")
file(WRITE ${PROJECT_BINARY_DIR}/debian/triggers "activate-noawait ldconfig\n")
# A program built against Dapple's headers runs on stock too.
file(WRITE ${PROJECT_BINARY_DIR}/debian/shlibs "libdat2 2 libdapple | libdapl2\nlibdat 1 libdapple\n")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/debian/triggers ${PROJECT_BINARY_DIR}/debian/shlibs)

set(CPACK_ARCHIVE_FILE_NAME dapple-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_FILE_NAME ${CPACK_ARCHIVE_FILE_NAME})

set(CPACK_RPM_COMPONENT_INSTALL ON)
set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_COMPRESSION_TYPE gzip)
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none")
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION /usr/lib64/cmake /usr/lib64/pkgconfig
  /usr/share/man /usr/share/man/man1 /usr/share/man/man3 /usr/share/man/man5 /usr/share/man/man7)

# dapple_rpm_package(COMPONENT SUFFIX STOCK_SUFFIX...)
# Each takes the place of Red Hat's dapl and compat-dapl packages with those suffixes.
function(dapple_rpm_package component suffix)
  foreach(stock IN ITEMS "${suffix}" ${ARGN})
    list(APPEND obsoletes "dapl${stock} < 2.1.11" "compat-dapl${stock} < 1:1.2.20")
  endforeach()
  foreach(architecture IN ITEMS "" "%{?_isa}")
    list(APPEND provides "dapl${suffix}${architecture} = 2.1.11" "compat-dapl${suffix}${architecture} = 1:1.2.20")
  endforeach()
  list(JOIN obsoletes ", " obsoletes)
  list(JOIN provides ", " provides)
  set(CPACK_RPM_${component}_PACKAGE_NAME dapple${suffix} PARENT_SCOPE)
  set(CPACK_RPM_${component}_PACKAGE_DESCRIPTION ${CPACK_DEBIAN_${component}_DESCRIPTION} PARENT_SCOPE)
  set(CPACK_RPM_${component}_PACKAGE_OBSOLETES ${obsoletes} PARENT_SCOPE)
  set(CPACK_RPM_${component}_PACKAGE_PROVIDES ${provides} PARENT_SCOPE)
endfunction()
dapple_rpm_package(RUNTIME "")
dapple_rpm_package(DEVELOPMENT -devel -static)
dapple_rpm_package(TOOLS -utils)
set(CPACK_RPM_DEVELOPMENT_PACKAGE_REQUIRES "dapple = ${PROJECT_VERSION}")
set(CPACK_RPM_TOOLS_PACKAGE_REQUIRES "dapple = ${PROJECT_VERSION}")

# Removing Red Hat's packages takes their dat.conf away, so it is kept aside meanwhile.
set(scripts ${PROJECT_BINARY_DIR}/rpm)
set(for_each_conf "for conf in /etc/rdma/dat.conf /etc/rdma/compat-dapl/dat.conf; do")
file(WRITE ${scripts}/keep "${for_each_conf}
  [ ! -f $conf ] || cp -p $conf $conf.dapple
done
")
file(WRITE ${scripts}/restore "${for_each_conf}
  [ ! -f $conf.dapple ] || [ -e $conf ] || mv $conf.dapple $conf
  rm -f $conf.dapple
done
")
file(WRITE ${scripts}/ldconfig "/sbin/ldconfig\n")
set(CPACK_RPM_RUNTIME_PRE_INSTALL_SCRIPT_FILE ${scripts}/keep)
set(CPACK_RPM_RUNTIME_POST_TRANS_SCRIPT_FILE ${scripts}/restore)
set(CPACK_RPM_RUNTIME_POST_INSTALL_SCRIPT_FILE ${scripts}/ldconfig)
set(CPACK_RPM_RUNTIME_POST_UNINSTALL_SCRIPT_FILE ${scripts}/ldconfig)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_PACKAGE_RELOCATABLE OFF)

include(CPack)
