/*
 * Plays scores. CUPTI's callbacks may not put anything into a stream, so a pass's cues are timed
 * from when the GPU passed its mark. The host launches ahead of the GPU, which gives warning of a
 * pass that departs from its score. That pass is left to the pipeline plan's clock.
 */
#pragma once

#include "gpu/launch_log.h"
#include "kernels/score.h"

/* A zeroed player knows no scores. */
struct player {
    struct score *scores[SCORE_SLOTS]; /* by id, counting round */
    int played, departed;

    const struct score *score; /* being played, or NULL */
    struct passage unheard;
    int heard, cues_given;
    uint32_t fingerprint;
    double began_s;
};

void player_learn(struct player *player, const struct score *score);
void player_close(struct player *player);

/* Does nothing for a score that it does not know. */
void player_begin(struct player *player, int id, struct passage passage, double now_s);

/* `end` is where the pass's launches end, so far or for good. */
void player_follow(struct player *player, const struct launch_log *log, unsigned long end,
                   double now_s);
void player_end(struct player *player, const struct launch_log *log, unsigned long end,
                double now_s);

/* Overrides `clocks` while a cue is in force. */
void player_wish(const struct player *player, double now_s, struct clock_pair *clocks);

/* When the clocks are next to change; INFINITY if not in this pass. */
double player_due_s(const struct player *player, double now_s);
