/* Threads that block all signals, so that the program's own threads receive them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, const char *name);

/* Waits until clock_now_s reaches `until_s`, and then detaches a thread that is still running. */
bool thread_join(pthread_t thread, double until_s);

/* Like pthread_cond_wait, but only until clock_now_s reaches `until_s`. */
void thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double until_s);

/* Initialises a condition for thread_wait. */
void thread_init_condition(pthread_cond_t *condition);
