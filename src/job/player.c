#include "job/player.h"

#include <math.h>
#include <stdlib.h>

void player_learn(struct player *player, const struct score *score)
{
    struct score **slot = &player->scores[score->id % SCORE_SLOTS];

    if (player->score == *slot)
        player->score = NULL;
    if (!*slot)
        *slot = malloc(sizeof **slot);
    if (*slot)
        **slot = *score;
}

void player_close(struct player *player)
{
    for (int slot = 0; slot < SCORE_SLOTS; slot++)
        free(player->scores[slot]);
}

void player_begin(struct player *player, int id, struct passage passage, double now_s)
{
    const struct score *score = player->scores[id % SCORE_SLOTS];

    player->score = score && score->id == id ? score : NULL;
    player->played += player->score != NULL;
    player->unheard = passage;
    player->heard = player->cues_given = 0;
    player->fingerprint = 0;
    player->began_s = now_s;
}

static void depart(struct player *player)
{
    player->departed++;
    player->score = NULL;
}

/* Returns whether the launches so far may still be the score's. */
static bool hear(struct player *player, const struct launch *launch)
{
    const struct signature *signature = &player->score->signature;

    player->heard++;
    player->fingerprint = fingerprint_add(player->fingerprint, launch->identity);
    if (player->heard > signature->launches)
        return signature->launches == 0;

    int check = signature_check_at(signature, player->heard);
    return check < 0 || signature->checks[check] == player->fingerprint;
}

static bool hear_all(struct player *player, const struct launch_log *log, unsigned long end)
{
    const struct launch *launch;
    bool lost;

    player->unheard.end = end;
    while ((launch = passage_take(log, &player->unheard, &lost)))
        if (!hear(player, launch))
            return false;
    return !lost;
}

/* If the host has yet to launch what should have ended, the GPU is somewhere else. */
static bool give_cues(struct player *player, double now_s)
{
    const struct score *score = player->score;

    for (; player->heard && player->cues_given < score->cue_count; player->cues_given++) {
        const struct cue *cue = &score->cues[player->cues_given];

        if (now_s < player->began_s + cue->at_s)
            break;
        if (player->heard < cue->after)
            return false;
    }
    return true;
}

/* A pass that waits for its data begins with its first launch. */
void player_follow(struct player *player, const struct launch_log *log, unsigned long end,
                   double now_s)
{
    if (player->heard == 0)
        player->began_s = now_s;
    if (player->score && !(hear_all(player, log, end) && give_cues(player, now_s)))
        depart(player);
}

void player_end(struct player *player, const struct launch_log *log, unsigned long end,
                double now_s)
{
    player_follow(player, log, end, now_s);
    if (player->score && player->heard < player->score->signature.launches)
        depart(player);
    player->score = NULL;
}

static bool is_playing(const struct player *player, double now_s)
{
    return player->score && player->heard && now_s < player->began_s + player->score->release_s;
}

void player_wish(const struct player *player, double now_s, struct clock_pair *clocks)
{
    if (is_playing(player, now_s) && player->cues_given)
        *clocks = player->score->cues[player->cues_given - 1].clocks;
}

double player_due_s(const struct player *player, double now_s)
{
    const struct score *score = player->score;

    if (!is_playing(player, now_s))
        return INFINITY;
    return player->began_s + (player->cues_given < score->cue_count
                                  ? score->cues[player->cues_given].at_s
                                  : score->release_s);
}
