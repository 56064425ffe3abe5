add_executable(example-kernels kernels.c)
target_link_libraries(example-kernels library sim_cuda ws_sim)
