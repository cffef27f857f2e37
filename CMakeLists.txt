cmake_minimum_required(VERSION 3.20...4.0)
project(gaussbayes LANGUAGES CXX)

option(GAUSSBAYES_WERROR "Treat compiler warnings as errors" OFF)
set(GAUSSBAYES_TARGETS "" CACHE STRING "Targets to build (default: all of this architecture)")
set(GAUSSBAYES_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

include(cmake/Core.cmake)

set(PYBIND11_FINDPYTHON ON)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
gaussbayes_find_eigen()

if(NOT GAUSSBAYES_TARGETS)
  set(GAUSSBAYES_TARGETS baseline)
  include(CheckCXXSourceCompiles)
  check_cxx_source_compiles("int main() { return __x86_64__; }" GAUSSBAYES_X86_64)
  if(GAUSSBAYES_X86_64)
    list(APPEND GAUSSBAYES_TARGETS avx2 avx512)
  endif()
endif()
if("avx512" IN_LIST GAUSSBAYES_TARGETS)
  # The order of Eigen's sums follows the vector width, and AVX-512 is to give the bits of AVX2.
  set_source_files_properties(cpp/linalg/linalg.cpp PROPERTIES COMPILE_OPTIONS
    $<$<BOOL:${MSVC}>:/clang:>-mno-avx512f)
endif()

file(GLOB module_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp cpp/score/pack/*.cpp)

# One module per target. In a single library the linker would merge inline functions that were
# built with different flags, and an old CPU could meet an AVX2 copy.
foreach(target IN LISTS GAUSSBAYES_TARGETS)
  set(module _core_${target})
  pybind11_add_module(${module} NO_EXTRAS ${GAUSSBAYES_CORE_SOURCES} ${module_sources})
  gaussbayes_configure(${module} ${target})
  target_compile_definitions(${module} PRIVATE GB_MODULE=${module})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${module} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map")
  endif()
  install(TARGETS ${module} DESTINATION gaussbayes/_engine)
endforeach()
