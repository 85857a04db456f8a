cmake_minimum_required(VERSION 3.12)
project(consumers C CXX)

find_package(PkgConfig REQUIRED)
pkg_check_modules(PQBATCH REQUIRED IMPORTED_TARGET libpqbatch>=1.0)

add_executable(sum-c sum.c)
target_link_libraries(sum-c PRIVATE PkgConfig::PQBATCH)

add_executable(sum-cpp sum.cpp)
target_compile_features(sum-cpp PRIVATE cxx_std_17)
target_link_libraries(sum-cpp PRIVATE PkgConfig::PQBATCH)
