add_executable(simulator main.cpp scenario.cpp simulation.cpp node_model.cpp referee.cpp)
target_link_libraries(simulator PRIVATE hpclaunch::control)
set_target_properties(simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_test(NAME sim COMMAND simulator --seeds 2000)
add_test(NAME sim_replays COMMAND simulator --seeds 100 --twice)
# Under a daemon: a job that is suspended just as it ends, and one that resumes just as its time is up.
foreach(seed 85723 86529)
  add_test(NAME sim_seed_${seed} COMMAND simulator --first ${seed} --seeds 1)
endforeach()
# The referee must be able to fail: with these bugs planted, it has to find the broken rule.
foreach(bug impatient-coordinator keeper-without-lease)
  add_test(NAME sim_catches_${bug} COMMAND simulator --seeds 2000 --plant ${bug})
  set_tests_properties(sim_catches_${bug} PROPERTIES PASS_REGULAR_EXPRESSION "two attempts run at once")
endforeach()
