/* `meshplan calibrate`: the figures under which the planner's cost model best gives the samples. */
#include "command.h"
#include "samples.h"
#include "json/plan.h"

enum { INTRA_BANDWIDTH, INTER_BANDWIDTH, INTRA_LATENCY, INTER_LATENCY, BASE_LATENCY, FIGURES };

typedef struct figures {
    double value[FIGURES];
} figures;

static mp_topology topology_of(const figures *f)
{
    int64_t whole[FIGURES];
    for (int i = 0; i < FIGURES; i++)
        whole[i] = (int64_t)(f->value[i] + 0.5);
    return (mp_topology){
        .intra = {whole[INTRA_BANDWIDTH], whole[INTRA_LATENCY]},
        .inter = {whole[INTER_BANDWIDTH], whole[INTER_LATENCY]},
        .base_latency_ns = whole[BASE_LATENCY],
    };
}

static double predicted_ns(const mp_topology *topology, const sample *s)
{
    mp_link link = s->nodes > 1 ? topology->inter : topology->intra;
    double hops = (s->ranks - 1) * (s->op == MP_STEP_ALL_REDUCE ? 2 : 1);
    double bytes = (double)s->bytes * hops / s->ranks;
    return (double)topology->base_latency_ns + hops * (double)link.latency_ns +
           1000 * bytes / (double)link.bytes_per_us;
}

/* Near the square of the ratio's logarithm: small and large sizes count alike. */
static double misfit(const figures *f, const sample_list *samples)
{
    mp_topology topology = topology_of(f);
    double sum = 0;
    for (const sample *s = samples->items; s < samples->items + samples->count; s++) {
        double ratio = predicted_ns(&topology, s) / s->time_ns;
        sum += ratio + 1 / ratio - 2;
    }
    return sum;
}

/* Scales figures up or down, as the signs in `direction` say, for as long as that helps. */
static bool descend(figures *f, const int direction[FIGURES], double factor,
                    const sample_list *samples)
{
    const double most = 1e9;
    bool moved = false;
    for (double best = misfit(f, samples);; moved = true) {
        figures next = *f;
        for (int i = 0; i < FIGURES; i++) {
            next.value[i] *= direction[i] > 0 ? factor : direction[i] < 0 ? 1 / factor : 1;
            if (next.value[i] < 1 || next.value[i] > most)
                return moved;
        }
        double tried = misfit(&next, samples);
        if (tried >= best)
            return moved;
        best = tried;
        *f = next;
    }
}

/* A pattern search, since a link matters only while it is the slower of the two. */
static void fit(figures *f, const sample_list *samples)
{
    /* Latencies move together first, so that those which the samples cannot tell apart keep the
     * preset's proportions. */
    static const int directions[][FIGURES] = {
        {1, 0, 0, 0, 0}, {0, 1, 0, 0, 0}, {0, 0, 1, 1, 1},  {0, 0, 0, 1, 0},
        {0, 0, 1, 0, 0}, {0, 0, 0, 0, 1}, {0, 0, 1, 0, -1}, {0, 0, 1, 1, -1},
    };
    enum { TOGETHER = 3, ALL = sizeof directions / sizeof *directions, HALVINGS = 12, SWEEPS = 64 };
    for (int stage = 0; stage < 2 * HALVINGS; stage++) {
        double factor = 1 + 1.0 / (1 << stage % HALVINGS);
        bool moved = true;
        for (int sweep = 0; moved && sweep < SWEEPS; sweep++) {
            moved = false;
            for (int i = 0; i < (stage < HALVINGS ? TOGETHER : ALL); i++)
                moved |= descend(f, directions[i], factor, samples) ||
                         descend(f, directions[i], 1 / factor, samples);
        }
    }
}

static void report_fit(const mp_topology *topology, const sample_list *samples)
{
    double sum = 0, worst = 0;
    for (const sample *s = samples->items; s < samples->items + samples->count; s++) {
        double error = __builtin_fabs(predicted_ns(topology, s) / s->time_ns - 1);
        sum += error;
        worst = error > worst ? error : worst;
    }
    fprintf(stderr, "%zu samples; the model is off by %.0f%% on average and %.0f%% at worst\n",
            samples->count, 100 * sum / (double)samples->count, 100 * worst);
}

mp_status run_calibrate(invocation *call)
{
    sample_list samples = {0};
    MP_ALLOC(call->arena, samples.items, MAX_SAMPLES, call->err);
    for (int i = 0; i < call->operand_count; i++)
        MP_TRY(load_samples(call->arena, call->operands[i], &samples, call->err));
    int32_t per_node = 1, nodes = 1;
    bool sizes_differ = false;
    for (const sample *s = samples.items; s < samples.items + samples.count; s++) {
        per_node = s->ranks / s->nodes > per_node ? s->ranks / s->nodes : per_node;
        nodes = s->nodes > nodes ? s->nodes : nodes;
        sizes_differ |= s->bytes != samples.items[0].bytes;
    }
    if (!sizes_differ)
        return mp_fail(call->err, MP_EINVAL,
                       "all samples have one size, which cannot tell latency from bandwidth");

    const mp_json *given = mp_json_find(&call->settings, "ranks-per-node");
    if (given && (given->integer < 1 || given->integer > MP_MAX_RANKS))
        return mp_fail(call->err, MP_EINVAL, "--ranks-per-node: expected 1..%d", MP_MAX_RANKS);
    mp_topology preset;
    MP_TRY(mp_topology_resolve(&(mp_topology){.ranks_per_node = 1}, &preset, call->err));
    figures f = {{(double)preset.intra.bytes_per_us, (double)preset.inter.bytes_per_us,
                  (double)preset.intra.latency_ns, (double)preset.inter.latency_ns,
                  (double)preset.base_latency_ns}};
    fit(&f, &samples);
    mp_topology fitted = topology_of(&f);
    report_fit(&fitted, &samples);

    /* A link that no sample used is left to the preset. */
    fitted.intra = per_node > 1 ? fitted.intra : (mp_link){0};
    fitted.inter = nodes > 1 ? fitted.inter : (mp_link){0};
    fitted.ranks_per_node = given ? (int32_t)given->integer : per_node;
    mp_json_put_topology(call->json, NULL, &fitted);
    mp_json_end_line(call->json);
    return MP_OK;
}
