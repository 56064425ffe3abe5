/* Threads that take no signals, since those belong to the program's own. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, const char *name);

/* Waits until clock_now_s reaches `until_s`. A thread that outstays that is let go, with its
 * memory. */
bool thread_join(pthread_t thread, double until_s);

/* Like pthread_cond_wait, but only until clock_now_s reaches `until_s`. */
void thread_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, double until_s);

/* Makes a condition for that. */
void thread_init_condition(pthread_cond_t *condition);
