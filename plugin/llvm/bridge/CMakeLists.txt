cmake_minimum_required(VERSION 3.20)
project(CoreTraceBridge C CXX)

find_program(LLVM_CONFIG NAMES llvm-config-${LLVM_MAJOR} llvm-config REQUIRED)
execute_process(COMMAND ${LLVM_CONFIG} --cmakedir OUTPUT_VARIABLE llvm_cmake_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(LLVM ${LLVM_MAJOR}.1 REQUIRED CONFIG HINTS ${llvm_cmake_dir})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(bridge STATIC ${sources})
target_compile_features(bridge PRIVATE cxx_std_17)
target_include_directories(bridge PRIVATE . ${GLUE_INCLUDE_DIR})
target_include_directories(bridge SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
# The host compiler supplies LLVM's symbols, so nothing is linked here.
target_compile_definitions(bridge PRIVATE NDEBUG LLVM_DISABLE_ABI_BREAKING_CHECKS_ENFORCING=1)
target_compile_options(bridge PRIVATE -O1 -Wall -fno-rtti -fvisibility=hidden -fvisibility-inlines-hidden)

find_path(CLANG_INCLUDE_DIR clang/AST/ASTConsumer.h PATHS ${LLVM_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(NOT CLANG_INCLUDE_DIR)
  message(FATAL_ERROR "clang's headers are not beside LLVM's; install libclang-${LLVM_MAJOR}-dev")
endif()
# Virtual tables are bound as the library loads. It must also load where there is another clang, or none.
if(NOT APPLE)
  add_custom_command(TARGET bridge POST_BUILD VERBATIM
    COMMAND ${CMAKE_OBJCOPY} --wildcard --weaken-symbol=*5clang* $<TARGET_FILE:bridge>)
endif()
