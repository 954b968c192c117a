# find_package(CoreTrace) gives:
#
#   coretrace_analyze(TARGET...)      findings while compiling, and a part in the `coretrace` target
#   coretrace_instrument(TARGET...)   runtime checks, and the runtime in whatever links the target
#   coretrace                         a target that analyses the whole program; CORETRACE_ARGS adds to its flags

include_guard(GLOBAL)
include("${CMAKE_CURRENT_LIST_DIR}/driver.cmake")

set(CORETRACE_ARGS "" CACHE STRING "More arguments for the coretrace target, as a list")
if(NOT CMAKE_EXPORT_COMPILE_COMMANDS)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON CACHE BOOL "Write compile_commands.json" FORCE)
endif()

add_custom_target(coretrace
  COMMAND "${CoreTrace_DRIVER}" --compdb "${CMAKE_BINARY_DIR}" ${CORETRACE_ARGS}
  WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}"
  USES_TERMINAL VERBATIM)

# Runs once every target of the project exists, also those from before find_package and from other folders.
function(_coretrace_finish directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  get_property(instrumented GLOBAL PROPERTY CORETRACE_OBJECT_LIBRARIES)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "UTILITY" OR type STREQUAL "INTERFACE_LIBRARY")
      continue()
    endif()
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS ON)
    # $<TARGET_OBJECTS:...> brings a library's objects, and none of its link options.
    get_target_property(sources ${target} SOURCES)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    foreach(library IN LISTS instrumented)
      string(FIND "${sources};${libraries}" "$<TARGET_OBJECTS:${library}>" at)
      list(FIND libraries "${library}" linked)
      if(at GREATER -1 OR linked GREATER -1)
        _coretrace_link_runtime(${target})
      endif()
    endforeach()
  endforeach()
  get_property(directories DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(below IN LISTS directories)
    _coretrace_finish("${below}")
  endforeach()
endfunction()
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _coretrace_finish "${CMAKE_SOURCE_DIR}")

# Sets `result` to the languages that the target may be compiled in, but for those that our compilers already handle.
function(_coretrace_languages result target)
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "CoreTrace: there is no target named ${target}")
  endif()
  set(languages "")
  foreach(language C CXX)
    if(CMAKE_${language}_COMPILER_LOADED AND NOT CMAKE_${language}_COMPILER MATCHES "coretrace-(analyze-)?c[c+]+$")
      list(APPEND languages ${language})
    endif()
  endforeach()
  set(${result} ${languages} PARENT_SCOPE)
endfunction()

# Sets `result` to the plugin for the project's own compiler, or to nothing.
function(_coretrace_plugin result language)
  _coretrace_ask(plugin --print plugin --clang "${CMAKE_${language}_COMPILER}")
  set(${result} "${plugin}" PARENT_SCOPE)
endfunction()

function(coretrace_analyze)
  foreach(target IN LISTS ARGN)
    _coretrace_languages(languages ${target})
    foreach(language IN LISTS languages)
      _coretrace_plugin(plugin ${language})
      if(NOT plugin)
        message(STATUS "CoreTrace: ${CMAKE_${language}_COMPILER} cannot load the plugin; "
                       "build the coretrace target to analyse ${target}")
        continue()
      endif()
      foreach(option -g "-fplugin=${plugin}" "-fpass-plugin=${plugin}" "SHELL:-mllvm -coretrace-werror=false")
        target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:${language}>:${option}>")
      endforeach()
    endforeach()
  endforeach()
endfunction()

function(coretrace_instrument)
  foreach(target IN LISTS ARGN)
    _coretrace_languages(languages ${target})
    if(NOT languages)
      continue()
    endif()
    # As a launcher, the driver is handed each compile, and so can take it over from GCC too.
    foreach(language IN LISTS languages)
      string(REPLACE "CXX" "c++" command ${language})
      string(REPLACE "C" "cc" command ${command})
      _coretrace_plugin(plugin ${language})
      if(plugin)
        list(APPEND command "--ct-clang=${CMAKE_${language}_COMPILER}")
      endif()
      set_target_properties(${target} PROPERTIES
        ${language}_COMPILER_LAUNCHER "${CoreTrace_DRIVER};${command};--ct-in-place-of")
    endforeach()
    # Makefiles notice a new flag, but not a new launcher.
    target_compile_definitions(${target} PRIVATE __CORETRACE__)

    _coretrace_link_runtime(${target})
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "OBJECT_LIBRARY")
      set_property(GLOBAL APPEND PROPERTY CORETRACE_OBJECT_LIBRARIES ${target})
    endif()
  endforeach()
endfunction()

function(_coretrace_link_runtime target)
  _coretrace_link_options(${target} EXECUTABLE)
  _coretrace_link_options(${target} "SHARED_LIBRARY;MODULE_LIBRARY" -shared)
endfunction()

# Gives the runtime to the target and to all that link it, where they are of one of these types.
function(_coretrace_link_options target types)
  foreach(triple ${CMAKE_C_COMPILER_TARGET} ${CMAKE_CXX_COMPILER_TARGET})
    list(APPEND ARGN "--target=${triple}")
  endforeach()
  _coretrace_ask(arguments cc --ct-print-link-args ${ARGN})
  if(arguments_ERROR)
    message(FATAL_ERROR "CoreTrace: ${arguments_ERROR}")
  endif()
  string(REPLACE "\n" "\" -Xlinker \"" arguments "SHELL:-Xlinker \"${arguments}\"")
  foreach(type IN LISTS types)
    target_link_options(${target} PUBLIC
      "$<BUILD_INTERFACE:$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,${type}>:${arguments}>>")
  endforeach()
endfunction()
