#include "site/demand.h"

#include <math.h>

#define PEAK_DECAY_S 30 /* the time constant with which a peak decays */
#define LIMITED_S 10    /* a GPU that has hit its limit asks for its maximum for this long */
#define HEADROOM 1.15
#define HYSTERESIS 0.1 /* a smaller fall in demand is ignored, to avoid reallocating */
#define LEAST_SPEED 0.1

enum { STEP_W = 10 };

/*
 * Throughput against limit, as shares of their values at the highest: the mean of eight training
 * and inference jobs on A100s (Emerald AI's demonstration of May 2025).
 */
static const struct power_point usual_points[] = {
    {0.15, 0.01}, {0.25, 0.21}, {0.5, 0.73}, {0.625, 0.84}, {0.75, 0.91}, {0.875, 0.96}, {1, 1}};

static int round_up(double power_w)
{
    return STEP_W * (int)ceil(power_w / STEP_W);
}

/* Without a reading, a GPU asks for no more than it has. */
void demand_observe(struct demand *demand, const struct node_gpu *gpu, double now_s)
{
    if (isnan(gpu->power_w)) {
        demand->limit_w =
            demand->limit_w ? min_int(demand->limit_w, gpu->ceiling_w) : gpu->ceiling_w;
        return;
    }
    demand->peak_w = greater(
        gpu->power_w, demand->peak_w * exp(lesser(demand->seen_s - now_s, 0) / PEAK_DECAY_S));
    demand->seen_s = now_s;
    if (gpu->at_limit)
        demand->limited_until_s = now_s + LIMITED_S;

    int wanted_w =
        now_s < demand->limited_until_s ? gpu->top_w : round_up(HEADROOM * demand->peak_w);
    if (wanted_w > demand->limit_w || wanted_w < (1 - HYSTERESIS) * demand->limit_w)
        demand->limit_w = wanted_w;
}

static double usual_speed(double limit_w, double top_w)
{
    /* A curve's points can be written to, but reading one leaves them alone. */
    const struct power_curve usual = {(struct power_point *)usual_points, COUNT_OF(usual_points)};

    return limit_w < top_w ? power_curve_at(&usual, limit_w / top_w) : 1;
}

double assumed_speed(double limit_w, double top_w)
{
    return greater(usual_speed(limit_w, top_w), LEAST_SPEED);
}

/* Below a job's lowest point, its throughput is taken to fall as the usual one does. */
static double shape_at(const struct power_curve *shape, double limit_w)
{
    double best_w = power_curve_best(shape).power_w, lowest_w = shape->points->power_w;

    return power_curve_at(shape, limit_w) *
           lesser(usual_speed(limit_w, best_w) / usual_speed(lowest_w, best_w), 1);
}

/* A job that draws less than its curve says is doing something else, and loses nothing by it. */
struct power_curve demand_curve(const struct job_claims *claims, int least_w, int demand_w,
                                struct power_point points[static DEMAND_POINTS_MAX])
{
    struct power_point shape_points[JOB_POINTS_MAX] = {0};
    struct power_curve shape = {shape_points, claims->point_count}, curve = {points, 0};

    for (int i = 0; i < claims->point_count; i++)
        shape_points[i] = claims->points[i];
    for (; !claims->point_count && shape.count < COUNT_OF(usual_points); shape.count++)
        shape_points[shape.count] = (struct power_point){
            demand_w * usual_points[shape.count].power_w, usual_points[shape.count].throughput};
    if (least_w < demand_w)
        points[curve.count++] = (struct power_point){least_w, shape_at(&shape, least_w)};
    for (int i = 0; i < shape.count; i++)
        if (shape_points[i].power_w > least_w && shape_points[i].power_w < demand_w)
            points[curve.count++] = shape_points[i];
    points[curve.count++] =
        (struct power_point){max_int(least_w, demand_w), power_curve_best(&shape).throughput};
    return curve;
}
