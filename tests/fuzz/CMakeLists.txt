# Without Clang it is only compiled, so that the linters see it.
if(BEAMRIG_FUZZ)
  add_executable(fuzz_wire fuzz_wire.c)
  target_link_options(fuzz_wire PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzz_wire OBJECT fuzz_wire.c)
endif()
target_link_libraries(fuzz_wire supervision)
