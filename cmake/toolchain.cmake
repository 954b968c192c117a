# Analyses and instruments an unchanged project:
#
#   cmake -DCMAKE_TOOLCHAIN_FILE="$(coretrace-driver --print toolchain)" [-DCORETRACE_CHAIN_TOOLCHAIN_FILE=own.cmake]

include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/driver.cmake")

set(CORETRACE_CHAIN_TOOLCHAIN_FILE "" CACHE FILEPATH "The project's own toolchain file")
set(CORETRACE_CLANG "$ENV{CT_CLANG}" CACHE STRING "The clang to use: a path, a name or a release number")
option(CORETRACE_ANALYZE "Print findings while compiling" ON)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CORETRACE_CHAIN_TOOLCHAIN_FILE CORETRACE_CLANG CORETRACE_ANALYZE)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON CACHE BOOL "Write compile_commands.json")
if(NOT DEFINED CoreTrace_DIR)
  set(CoreTrace_DIR "${CMAKE_CURRENT_LIST_DIR}")
endif()

if(CORETRACE_CHAIN_TOOLCHAIN_FILE)
  include("${CORETRACE_CHAIN_TOOLCHAIN_FILE}")
endif()

# CMake does not quote a compiler's own arguments, so a clang whose path needs quotes goes by its release number.
function(_coretrace_clang_argument result clang plugin)
  set(name "${clang}")
  if(clang MATCHES "[ \t'\"$&()<>|*?#`]")
    string(REGEX REPLACE ".*llvm-([0-9]+)/[^/]+$" "\\1" name "${plugin}")
    _coretrace_ask(found --print clang --clang "${name}")
    if(NOT found STREQUAL clang)
      message(FATAL_ERROR "CoreTrace: CMake cannot pass on the path `${clang}`. "
                          "Name a link to it whose path has no space or shell character.")
    endif()
  endif()
  set(${result} "--ct-clang=${name}" PARENT_SCOPE)
endfunction()

function(_coretrace_set_compilers)
  get_property(is_probe GLOBAL PROPERTY IN_TRY_COMPILE)
  set(choice "${CORETRACE_CLANG}")
  set(own "")
  if(CORETRACE_CHAIN_TOOLCHAIN_FILE)
    set(own ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER})
    list(FILTER own EXCLUDE REGEX "coretrace-(analyze-)?(cc|c\\+\\+)$|^--ct-")
  endif()
  if(own)
    list(GET own 0 own)
    _coretrace_ask(own_clang --print clang --clang "${own}")
    if(NOT own_clang_ERROR)
      if(NOT choice)
        set(choice "${own_clang}")
      endif()
    else()
      # Our clang can stand in for a compiler that builds for this machine, and for no other.
      execute_process(COMMAND "${own}" -dumpmachine OUTPUT_VARIABLE triple ERROR_QUIET)
      execute_process(COMMAND uname -m OUTPUT_VARIABLE machine OUTPUT_STRIP_TRAILING_WHITESPACE)
      if(NOT triple MATCHES "^${machine}-.*linux")
        if(NOT is_probe)
          message(WARNING "CoreTrace: ${own} builds for another machine, so it is kept, and the build is neither "
                          "analysed nor instrumented. Analyse it with: coretrace-driver --compdb ${CMAKE_BINARY_DIR}")
        endif()
        return()
      endif()
      if(NOT is_probe)
        message(STATUS "CoreTrace: compiling with clang in place of ${own}")
      endif()
    endif()
  endif()

  if(choice)
    _coretrace_ask(clang --print clang --clang "${choice}")
  else()
    _coretrace_ask(clang --print clang)
  endif()
  if(clang_ERROR)
    message(FATAL_ERROR "CoreTrace: ${clang_ERROR}")
  endif()

  _coretrace_ask(plugin --print plugin --clang "${clang}")
  if(choice)
    _coretrace_clang_argument(choice "${clang}" "${plugin}")
  endif()

  set(prefix "${_coretrace_bin}/coretrace-")
  if(CORETRACE_ANALYZE)
    string(APPEND prefix "analyze-")
  endif()
  set(CMAKE_C_COMPILER "${prefix}cc" ${choice} PARENT_SCOPE)
  set(CMAKE_CXX_COMPILER "${prefix}c++" ${choice} PARENT_SCOPE)

  # ccache and sccache hash the file that this flag names, so they never serve what an older plugin made.
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fplugin=${plugin}>")

  # CMake looks for these beside the compiler, for link-time optimisation.
  get_filename_component(clang "${clang}" REALPATH)
  get_filename_component(tools "${clang}" DIRECTORY)
  foreach(language C CXX)
    find_program(CMAKE_${language}_COMPILER_AR llvm-ar PATHS "${tools}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
    find_program(CMAKE_${language}_COMPILER_RANLIB llvm-ranlib PATHS "${tools}" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endforeach()
  set(CMAKE_CXX_COMPILER_CLANG_SCAN_DEPS "${_coretrace_bin}/coretrace-scan-deps"
      CACHE FILEPATH "Finds the C++ modules that a file needs" FORCE)
endfunction()

_coretrace_set_compilers()
