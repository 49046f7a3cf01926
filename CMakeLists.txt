cmake_minimum_required(VERSION 3.20)
project(varilens LANGUAGES CXX)

include(CMakeDependentOption)
# On macOS, a second copy of OpenMP beside PyTorch's would abort the process.
cmake_dependent_option(VARILENS_OPENMP "Use OpenMP if the compiler has it" ON "NOT APPLE" OFF)
option(VARILENS_UNITY "Compile many files as one, so that Eigen and pybind11 are read once" ON)
option(VARILENS_STRICT "Treat warnings as errors" OFF)
option(VARILENS_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "varilens needs GCC or Clang: its kernels use their vector extension")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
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

foreach(set IN LISTS instruction_sets)
  set(module _${set})
  add_library(kernels_${set} OBJECT ${kernels})
  pybind11_add_module(${module} NO_EXTRAS ${bindings})
  set_target_properties(kernels_${set} ${module} PROPERTIES
                        UNITY_BUILD ${VARILENS_UNITY} UNITY_BUILD_BATCH_SIZE 0
                        POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${module} PRIVATE kernels_${set})
  target_compile_definitions(${module} PRIVATE VARILENS_MODULE=${module})
  target_compile_options(${module} PRIVATE -O1)
  install(TARGETS ${module} DESTINATION varilens/native)

  # The bindings inherit all of this.
  target_include_directories(kernels_${set} PUBLIC cpp)
  target_include_directories(kernels_${set} SYSTEM PUBLIC "${eigency}/eigen")
  target_compile_definitions(kernels_${set} PUBLIC EIGEN_DONT_PARALLELIZE)
  target_compile_options(kernels_${set} PUBLIC ${flags_${set}} -ffp-contract=fast -fopenmp-simd
                                                -fno-math-errno -Wall -Wextra)
  target_link_libraries(kernels_${set} PUBLIC Threads::Threads)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC 12 raises these on its own vector types and intrinsics.
    target_compile_options(kernels_${set} PUBLIC -Wno-maybe-uninitialized -Wno-uninitialized
                                                  -Wno-ignored-attributes)
    # Of -O3, only these make the kernels faster. The compiler also collects its garbage less often.
    target_compile_options(kernels_${set} PRIVATE -O2 -fvect-cost-model=dynamic -funswitch-loops
                                                  -fpeel-loops)
    target_compile_options(kernels_${set} PUBLIC --param=ggc-min-expand=400)
  endif()
  if(OpenMP_CXX_FOUND)
    target_link_libraries(kernels_${set} PUBLIC OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})
  endif()
  if(VARILENS_STRICT)
    target_compile_options(kernels_${set} PUBLIC -Werror)
  endif()
  if(VARILENS_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(kernels_${set} PUBLIC ${sanitizers} -O1 -g1)
    target_link_options(kernels_${set} PUBLIC ${sanitizers})
  endif()
endforeach()

install(DIRECTORY data/ DESTINATION varilens/data)
