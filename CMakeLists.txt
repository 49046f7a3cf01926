cmake_minimum_required(VERSION 3.20)
project(varilens LANGUAGES CXX)

option(VARILENS_OPENMP "Use OpenMP if the compiler has it" ON)
option(VARILENS_STRICT "Treat warnings as errors" OFF)
option(VARILENS_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
# Without link-time optimisation, an edit to one kernel rebuilds one file.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "varilens needs GCC or Clang: its kernels use their vector extension")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
if(VARILENS_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()

# Eigen's headers come with the build requirement `eigency`.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
  OUTPUT_VARIABLE eigency OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

# One module for each instruction set. In a single library the linker would merge their templates.
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mprefer-vector-width=512)
set(instruction_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
endif()

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS cpp/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
set_source_files_properties(${bindings} PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

foreach(set IN LISTS instruction_sets)
  set(module _${set})
  pybind11_add_module(${module} NO_EXTRAS ${kernels} ${bindings})
  target_include_directories(${module} PRIVATE cpp)
  target_include_directories(${module} SYSTEM PRIVATE "${eigency}/eigen")
  target_precompile_headers(${module} PRIVATE <Eigen/Core> <chrono> <memory> <thread>)
  target_compile_definitions(${module} PRIVATE VARILENS_MODULE=${module} EIGEN_DONT_PARALLELIZE)
  target_compile_options(${module} PRIVATE ${flags_${set}} -ffp-contract=fast -fopenmp-simd
                                           -fno-math-errno -Wall -Wextra)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 raises these on its own AVX-512 intrinsics.
    target_compile_options(${module} PRIVATE -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${module} PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  endif()
  if(VARILENS_STRICT)
    target_compile_options(${module} PRIVATE -Werror)
  endif()
  if(VARILENS_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${module} PRIVATE ${sanitizers} -O1 -g1)
    target_link_options(${module} PRIVATE ${sanitizers})
  endif()
  install(TARGETS ${module} DESTINATION varilens/native)
endforeach()

install(DIRECTORY data/ DESTINATION varilens/data)
