// Voting, as in voting.py. A block of threads serves one receiver's hypotheses about one graph, and compares each with
// every vote. Their support waits in GAINS until all have read the evidence.

struct Vote {
    Single place;
    float value;
};

// The nearest votes within reach. The last stands for all that are as far as it.
struct Nearest {
    float squares[NEAREST_VOTES], values[NEAREST_VOTES];

    __device__ Nearest() {
        for (int k = 0; k < NEAREST_VOTES; k++) squares[k] = ENDLESS, values[k] = -ENDLESS;
    }
    __device__ void offer(float square, float value) {
        for (int k = 0; k < NEAREST_VOTES; k++) {
            float held_square = squares[k], held_value = values[k];
            if (square < held_square) squares[k] = square, values[k] = value, square = held_square, value = held_value;
        }
        if (square == squares[NEAREST_VOTES - 1]) values[NEAREST_VOTES - 1] = greater(value, values[NEAREST_VOTES - 1]);
    }
    __device__ float support() const {
        float best = -ENDLESS;
        for (int k = 0; k < NEAREST_VOTES; k++) best = greater(values[k], best);
        return squares[0] < ENDLESS ? best : 0;
    }
};

// Another module, as the receiver sees it. Its table is empty if it has no vote about the graph.
struct Sender {
    Table table;
    double gain, offset;  // Take its evidences to votes.
    float threshold;      // That those must exceed.
    Double way, origins;  // From its anchor to the receiver's, and from the receiver's graph to its own.
};

__device__ Sender sender_at(const BeliefRef& own, int module) {
    BeliefRef ref = {own.job, own.slot, module, own.graph};
    const REQUEST& request = ref.request();
    if (!is_among(module, own.rules().voters) || !request.is_due) return {};
    double gain = request.vote_scale[0], offset = request.vote_scale[1];
    double threshold = ref.rules().vote_evidence_threshold;
    if (!(ref.belief().evidence * gain + offset > threshold)) return {};
    Table table = {at<float>(ref.remote().table), ref.belief().capacity, (int)ref.belief().count};
    return {table, gain, offset, (float)threshold,
            vec(own.request().anchor) - vec(request.anchor), vec(ref.layout(0).origin) - vec(own.layout(0).origin)};
}

__device__ Vote deliver(const Sender& sender, int i, const MATCHING_RULES& rules) {
    const Table& table = sender.table;
    auto turned = [&](int k) {
        Single row = table.triple(ROTATION + 3 * k, i), column = vec(&table(ROTATION + k, i), 3 * table.capacity);
        return dot(widened(rules.vote_rotation ? row : column), sender.way);
    };
    Double place = widened(table.triple(PLACE, i)) + sender.origins + Double{turned(0), turned(1), turned(2)};
    float value = table(EVIDENCE, i) * sender.gain + sender.offset;
    return {{(float)place.x, (float)place.y, (float)place.z}, value};
}

// Offer one sender's votes to the thread's hypothesis.
__device__ void listen(const Sender& sender, Single place, const MATCHING_RULES& rules, Nearest& nearest) {
    __shared__ Vote votes[MOST_THREADS];
    float threshold = sender.threshold, limit = rules.max_match_distance * rules.max_match_distance;
    for (int first = 0; first < sender.table.count; first += THREADS) {
        int i = first + THREAD;
        bool casts = i < sender.table.count && fmaf(sender.table(EVIDENCE, i), sender.gain, sender.offset) > threshold;
        int count = pack(casts, casts ? deliver(sender, i, rules) : Vote{}, votes);
        for (int k = 0; k < count; k++) {
            Single apart = votes[k].place - place;
            if (dot(apart, apart) < limit) nearest.offer(dot(apart, apart), votes[k].value);
        }
    }
}

extern "C" __global__ void vote(const MATCHING job) {
    __shared__ Staged own;
    __shared__ Sender senders[MOST_MODULES];
    BeliefRef ref = own_ref(job, job.graph_count);
    SHARE_OF(module, job.modules) senders[module] = sender_at(ref, module);
    if (!own.load(ref)) return;
    Table table = own.table();
    for (int first = 0; first < table.count; first += THREADS) {
        int i = first + THREAD;
        Single place = table.triple(PLACE, lesser(i, table.count - 1));
        Nearest nearest;
        for (int module = 0; module < job.modules; module++) listen(senders[module], place, ref.rules(), nearest);
        if (i < table.count) table(GAINS, i) = nearest.support();
    }
}

extern "C" __global__ void tally(const MATCHING job) {
    __shared__ Staged own;
    BeliefRef ref = own_ref(job, job.graph_count);
    if (!own.load(ref)) return;
    Table table = own.table();
    float share = ref.rules().averages_votes ? 0.5f : 1;
    SHARE_OF(i, table.count) if (table(GAINS, i)) table(EVIDENCE, i) = (table(EVIDENCE, i) + table(GAINS, i)) * share;
    find_best(table, ref);
}
