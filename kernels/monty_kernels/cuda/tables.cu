// Tables of hypotheses, as in hypotheses.py, and their mirrors on the host; see host.py.

struct Table {
    float* values;
    long long capacity;
    int count;
    __device__ float& operator()(int field, int i) const { return values[field * capacity + i]; }
    __device__ Single triple(int field, int i) const { return vec(&(*this)(field, i), capacity); }
};

// The records of one module's belief about one graph.
struct BeliefRef {
    const MATCHING& job;
    long long slot;
    int module, graph;
    __device__ long long index() const { return (slot * job.modules + module) * job.graph_count + graph; }
    __device__ const REQUEST& request() const { return at<REQUEST>(job.requests)[slot * job.modules + module]; }
    __device__ BELIEF& belief() const { return at<BELIEF>(job.beliefs)[index()]; }
    __device__ REMOTE& remote() const { return at<REMOTE>(job.remotes)[index()]; }
    __device__ const MATCHING_RULES& rules() const { return at<MATCHING_RULES>(job.rules)[module]; }

    // Of the module's k-th channel: first its sensor's, and then one for each child.
    __device__ long long channel(int k) const { return k ? rules().first_input + k - 1 : module; }
    __device__ const PROBE& probe(int k) const { return at<PROBE>(job.probes)[slot * job.channels + channel(k)]; }
    __device__ const GRAPH& layout(int k) const { return at<GRAPH>(job.graphs)[channel(k) * job.graph_count + graph]; }
};

// Blocks go by slot, then by module, and then through this many graphs.
__device__ BeliefRef own_ref(const MATCHING& job, long long graphs) {
    long long lm = blockIdx.x / graphs;
    return {job, at<long long>(job.slots)[lm / job.modules], (int)(lm % job.modules), (int)(blockIdx.x % graphs)};
}

// Copies of one belief's records, for shared memory.
struct Staged {
    REQUEST request;
    BELIEF belief;
    REMOTE remote;

    // Returns whether the module takes this step.
    __device__ bool load(const BeliefRef& ref) {
        stage(request, ref.request());
        if (!request.is_due) return false;
        stage(belief, ref.belief());
        stage(remote, ref.remote());
        return true;
    }
    __device__ Table table() const { return {at<float>(remote.table), belief.capacity, (int)belief.count}; }
    __device__ Table mirror() const { return {at<float>(belief.table), belief.capacity, (int)belief.count}; }
};

// What the host reads and writes.
__device__ void copy_mirrored(const Table& from, const Table& to) {
    SHARE_OF(i, from.count) {
        float column[EVIDENCE + 1], test = from(TEST, i);
        for (int field = 0; field <= EVIDENCE; field++) column[field] = from(field, i);
        for (int field = 0; field <= EVIDENCE; field++) to(field, i) = column[field];
        to(TEST, i) = test;
    }
    __syncthreads();
}

// Keys in the order of the values, and of the earlier index among equals.
__device__ Key ranking(float value, int index) {
    int bits = __float_as_int(value + 0.0f);
    return (Key)(unsigned)(bits < 0 ? ~bits : bits | 0x80000000) << 32 | ~(unsigned)index;
}

__device__ int first_greatest(const Table& table) {
    Key best = 0;
    SHARE_OF(i, table.count) best = greater(best, ranking(table(EVIDENCE, i), i));
    return ~(unsigned)reduce<Greatest>(best);
}

__device__ void find_best(const Table& table, const BeliefRef& ref) {
    BELIEF& belief = ref.belief();
    int best = first_greatest(table);
    if (THREAD == 0) {
        belief.count = table.count;
        belief.evidence = table.count ? table(EVIDENCE, best) : -ENDLESS;
        if (table.count) belief.best = best;
    }
    SHARE_OF(field, table.count ? EVIDENCE : 0) ref.remote().best_pose[field] = table(field, best);
}

__device__ void delete_marked(Table& table) {
    int kept = 0;
    for (int first = 0; first < table.count; first += THREADS) {
        int i = first + THREAD;
        bool stays = i < table.count && table(BORN, i) >= 0;
        Rank rank = rank_of(stays);
        bool moves = stays && kept + rank.before != i;
        float column[ROWS];
        if (moves) for (int field = 0; field < ROWS; field++) column[field] = table(field, i);
        __syncthreads();
        if (moves) for (int field = 0; field < ROWS; field++) table(field, kept + rank.before) = column[field];
        kept += rank.total;
    }
    table.count = kept;
    __syncthreads();
}

// A block for each module: copy the table of its most likely graph to the host.
extern "C" __global__ void mirror(const MATCHING job) {
    __shared__ Staged own;
    BeliefRef ref = own_ref(job, 1);
    if (!ref.request().is_due) return;
    Key best = 0;
    SHARE_OF(graph, job.graph_count) best = greater(best, ranking((&ref.belief())[graph].evidence, graph));
    int top = ~(unsigned)reduce<Greatest>(best);
    SHARE_OF(graph, job.graph_count) (&ref.remote())[graph].is_mirrored = graph == top;
    ref.graph = top;
    own.load(ref);
    copy_mirrored(own.table(), own.mirror());
}
