cmake_minimum_required(VERSION 3.20)
project(hpcuq LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
# Link-time optimisation would mix code built for different instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

option(HPCUQ_WERROR "Treat compiler warnings as errors" OFF)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${HPCUQ_WERROR}>:-Werror>)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_core csrc/bindings.cpp csrc/iterate.cpp)

# No -ffast-math: it would remove the checks for NaN, and change the whole process when linked.
function(add_kernels isa width)
  add_library(kernels_${isa} OBJECT csrc/kernels/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE HPCUQ_ISA=${isa} HPCUQ_WIDTH=${width})
  target_compile_options(kernels_${isa} PRIVATE -fno-math-errno -ffp-contract=fast ${ARGN})
  target_link_libraries(_core PRIVATE kernels_${isa})
endfunction()

add_kernels(portable 2)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 4 -mavx2 -mfma)
  add_kernels(avx512 8 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  target_compile_definitions(_core PRIVATE HPCUQ_X86)
endif()

install(TARGETS _core DESTINATION hpcuq/fem)
