/* `meshplan calibrate`. Each sample becomes the move that its collective makes, and the figures are
 * those under which the planner's own estimates come nearest to the measured times. */
#include "command.h"
#include "samples.h"
#include "json/plan.h"

#include <float.h>

enum { INTRA_BANDWIDTH, INTER_BANDWIDTH, INTRA_LATENCY, INTER_LATENCY, BASE_LATENCY, FIGURES };

typedef struct figures {
    double value[FIGURES];
    double misfit;
} figures;

typedef struct fitting {
    mp_arena *arena;
    sample_list samples;
    mp_problem *moves; /* one for each sample */
    figures best;
    mp_status status; /* of the first estimate that failed */
    mp_error *err;
} fitting;

static mp_status move_of(const sample *s, mp_problem *out, mp_error *err)
{
    static const char sharded[] = "(node,local),None", partial[] = "None,None;node:sum,local:sum";
    static const char *const layouts[MP_STEP_OP_COUNT][2] = {
        [MP_STEP_ALL_GATHER] = {sharded, "None,None"},
        [MP_STEP_ALL_TO_ALL] = {sharded, "None,(node,local)"},
        [MP_STEP_REDUCE_SCATTER] = {partial, sharded},
        [MP_STEP_ALL_REDUCE] = {partial, "None,None"},
    };
    char mesh[MP_MESH_TEXT_BYTES];
    snprintf(mesh, sizeof mesh, "node=%d,local=%d", s->nodes, s->ranks / s->nodes);
    int64_t share = (s->bytes + s->ranks - 1) / s->ranks;
    /* In an all-to-all the buffer is a rank's tile, and in the others the whole tensor. */
    int64_t shape[] = {s->ranks, s->op == MP_STEP_ALL_TO_ALL ? share * s->ranks : share};
    mp_plan_request request = {
        .mesh.axes = mesh,
        .shape = shape,
        .ndim = 2,
        .from = layouts[s->op][0],
        .to = layouts[s->op][1],
        .dtype = "u8",
        .options = {.steps = MP_PROFILE_CLASSIC, .topology.ranks_per_node = s->ranks / s->nodes},
    };
    return mp_problem_parse(&request, out, err);
}

static void set_figures(mp_topology *topology, const figures *f)
{
    int64_t whole[FIGURES];
    for (int i = 0; i < FIGURES; i++)
        whole[i] = (int64_t)f->value[i];
    topology->intra = (mp_link){whole[INTRA_BANDWIDTH], whole[INTRA_LATENCY]};
    topology->inter = (mp_link){whole[INTER_BANDWIDTH], whole[INTER_LATENCY]};
    topology->base_latency_ns = whole[BASE_LATENCY];
}

/* Estimated over measured time. */
static double ratio_of(fitting *fit, const figures *f, size_t index)
{
    mp_cost cost = {0};
    set_figures(&fit->moves[index].options.topology, f);
    if (fit->status == MP_OK)
        fit->status = mp_plan_estimate(fit->arena, &fit->moves[index], &cost, fit->err);
    return cost.time_ns ? (double)cost.time_ns / fit->samples.items[index].time_ns : 1;
}

/* Keeps the figures if they fit better. Each term is near the square of the ratio's logarithm, so
 * that small and large sizes count alike. */
static bool consider(fitting *fit, figures f)
{
    f.misfit = 0;
    for (size_t i = 0; i < fit->samples.count && f.misfit < fit->best.misfit; i++) {
        double ratio = ratio_of(fit, &f, i);
        f.misfit += ratio + 1 / ratio - 2;
    }
    if (f.misfit >= fit->best.misfit)
        return false;
    fit->best = f;
    return true;
}

/* Scales figures up or down, as the signs in `direction` say, for as long as that helps. */
static bool descend(fitting *fit, const int direction[FIGURES], double factor)
{
    const double most = 1e9;
    for (bool moved = false;; moved = true) {
        figures next = fit->best;
        for (int i = 0; i < FIGURES; i++) {
            next.value[i] *= direction[i] > 0 ? factor : direction[i] < 0 ? 1 / factor : 1;
            if (next.value[i] < 1 || next.value[i] > most)
                return moved;
        }
        if (!consider(fit, next))
            return moved;
    }
}

/* A pattern search, since a link's rate matters only while it is the slower of the two. */
static void search(fitting *fit)
{
    /* Latencies move together first, so that those which the samples cannot tell apart keep the
     * preset's proportions. */
    static const int directions[][FIGURES] = {
        {1, 0, 0, 0, 0}, {0, 1, 0, 0, 0}, {0, 0, 1, 1, 1},  {0, 0, 0, 1, 0},
        {0, 0, 1, 0, 0}, {0, 0, 0, 0, 1}, {0, 0, 1, 0, -1}, {0, 0, 1, 1, -1},
    };
    enum { TOGETHER = 3, ALL = sizeof directions / sizeof *directions, HALVINGS = 9, SWEEPS = 16 };
    for (int stage = 0; stage < 2 * HALVINGS; stage++) {
        double factor = 1 + 1.0 / (1 << stage % HALVINGS);
        bool moved = true;
        for (int sweep = 0; moved && sweep < SWEEPS; sweep++) {
            moved = false;
            for (int i = 0; i < (stage < HALVINGS ? TOGETHER : ALL); i++)
                moved |=
                    descend(fit, directions[i], factor) || descend(fit, directions[i], 1 / factor);
        }
    }
}

static void report(fitting *fit)
{
    double sum = 0, worst = 0;
    for (size_t i = 0; i < fit->samples.count; i++) {
        double ratio = ratio_of(fit, &fit->best, i), error = ratio > 1 ? ratio - 1 : 1 - ratio;
        sum += error;
        worst = error > worst ? error : worst;
    }
    fprintf(stderr, "%zu samples; the model is off by %.0f%% on average and %.0f%% at worst\n",
            fit->samples.count, 100 * sum / (double)fit->samples.count, 100 * worst);
}

static mp_status fit_figures(fitting *fit, mp_topology *out)
{
    MP_ALLOC(fit->arena, fit->moves, fit->samples.count, fit->err);
    for (size_t i = 0; i < fit->samples.count; i++)
        MP_TRY(move_of(&fit->samples.items[i], &fit->moves[i], fit->err));
    const mp_topology *preset = &fit->moves[0].options.topology;
    fit->best.misfit = DBL_MAX;
    consider(
        fit,
        (figures){.value = {(double)preset->intra.bytes_per_us, (double)preset->inter.bytes_per_us,
                            (double)preset->intra.latency_ns, (double)preset->inter.latency_ns,
                            (double)preset->base_latency_ns}});
    search(fit);
    MP_TRY(fit->status);
    report(fit);
    set_figures(out, &fit->best);
    return MP_OK;
}

mp_status run_calibrate(invocation *call)
{
    const mp_json *given = mp_json_find(&call->settings, "ranks-per-node");
    if (given && (given->integer < 1 || given->integer > MP_MAX_RANKS))
        return mp_fail(call->err, MP_EINVAL, "--ranks-per-node: expected 1..%d", MP_MAX_RANKS);
    fitting fit = {.arena = call->arena, .err = call->err};
    MP_ALLOC(call->arena, fit.samples.items, MAX_SAMPLES, call->err);
    for (int i = 0; i < call->operand_count; i++)
        MP_TRY(load_samples(call->arena, call->operands[i], &fit.samples, call->err));

    int32_t per_node = 1, nodes = 1;
    bool sizes_differ = false;
    for (const sample *s = fit.samples.items; s < fit.samples.items + fit.samples.count; s++) {
        per_node = s->ranks / s->nodes > per_node ? s->ranks / s->nodes : per_node;
        nodes = s->nodes > nodes ? s->nodes : nodes;
        sizes_differ |= s->bytes != fit.samples.items[0].bytes;
    }
    if (!sizes_differ)
        return mp_fail(call->err, MP_EINVAL,
                       "all samples have one size, which cannot tell latency from bandwidth");
    mp_topology fitted = {.ranks_per_node = given ? (int32_t)given->integer : per_node};
    MP_TRY(fit_figures(&fit, &fitted));

    /* A link that no sample used is left to the preset. */
    fitted.intra = per_node > 1 ? fitted.intra : (mp_link){0};
    fitted.inter = nodes > 1 ? fitted.inter : (mp_link){0};
    mp_json_put_topology(call->json, NULL, &fitted);
    mp_json_end_line(call->json);
    return MP_OK;
}
