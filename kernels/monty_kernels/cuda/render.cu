// A block of threads draws one window of one image, in shared memory. Culling, clipping and setting up are as in
// view.py and raster.py. A thread draws a small triangle alone, and a warp draws a large one.

constexpr int SMALL = 24;  // Pixels in a triangle's box.

struct Window {
    int left, top, right, bottom;  // Its outermost pixels.
    Key* pixels;                   // (SIDE, SIDE): the bits of the nearness, and then those of the hit.
};

struct Triangle {
    int left, top, right, bottom;
    int first_column, first_row;  // Of the image's tiles.
    float x, y, u_per_x, u_per_y, v_per_x, v_per_y, slack, nearness, per_u, per_v;  // As in tiles.py.
};

__device__ Single project(const VIEW& view, Single point) {
    auto along = [&](const float* row) {
        return fmaf(point.x, row[0], fmaf(point.y, row[1], fmaf(point.z, row[2], row[3])));
    };
    return {along(view.rows[0]), along(view.rows[1]), along(view.rows[2])};
}

// Whether a group or a block may have a front face in the window.
__device__ bool may_show(const VIEW& view, const Window& window, long long bounds, int child) {
    const float* node = at<float>(bounds) + (long long)(child / LANES) * NODE + child % LANES;
    Single centre = vec(node, LANES), seen = project(view, centre), depth_row = vec(view.rows[2]);
    float radius = node[3 * LANES], sine = node[7 * LANES];
    auto reaches = [&](float across, int axis, float edge, float inwards) {
        Single side = vec(view.rows[axis]) - depth_row * edge;
        return fmaf(radius, sqrtf(dot(side, side)), (across - seen.z * edge) * inwards) >= -0.01f * fabsf(seen.z);
    };
    Single way = centre - Single{(float)view.eye[0], (float)view.eye[1], (float)view.eye[2]};
    float away = dot(way, vec(node + 4 * LANES, LANES)) - 1;
    return radius >= 0 && fmaf(radius, sqrtf(dot(depth_row, depth_row)), seen.z) >= NEAR &&
           away * fabsf(away) < sine * sine * dot(way, way) &&
           reaches(seen.x, 0, window.left, 1) && reaches(seen.x, 0, window.right, -1) &&
           reaches(seen.y, 1, window.top, 1) && reaches(seen.y, 1, window.bottom, -1);
}

struct Corners {
    Single a, b, c;
    __device__ int beyond() const { return (a.z >= NEAR) + (b.z >= NEAR) + (c.z >= NEAR); }
    __device__ Corners rotated(bool a_first, bool b_first) const {
        return a_first ? *this : b_first ? Corners{b, c, a} : Corners{c, a, b};
    }
};

__device__ Corners corners_of(const VIEW& view, const MESH& mesh, int lane) {
    const float* block = at<float>(mesh.blocks) + (long long)(lane / LANES) * BLOCK + lane % LANES;
    auto corner = [&](int k) { return project(view, vec(block + 3 * k * LANES, LANES)); };
    return {corner(0), corner(1), corner(2)};
}

__device__ Single crossing(Single a, Single b) {
    Single kept = a.z >= NEAR ? a : b, cut = a.z >= NEAR ? b : a;
    float part = (NEAR - cut.z) / (kept.z - cut.z);
    return {fmaf(kept.x - cut.x, part, cut.x), fmaf(kept.y - cut.y, part, cut.y), NEAR};
}

// What lies beyond the near plane of a triangle that crosses it: a tip, or either half of a stump.
__device__ Corners clipped(Corners t, int half) {
    t = t.rotated((t.b.z >= NEAR) == (t.c.z >= NEAR), (t.a.z >= NEAR) == (t.c.z >= NEAR));
    Single ab = crossing(t.a, t.b), ac = crossing(t.a, t.c);
    t = half ? Corners{ab, t.c, ac} : t.a.z >= NEAR ? Corners{ab, ac, t.a} : Corners{ab, t.b, t.c};
    return t.rotated(t.a.z >= greater(t.b.z, t.c.z), t.b.z >= t.c.z);
}

// Returns whether the triangle, or this half of it, may cover a pixel.
__device__ bool set_up(Corners t, int half, const Window& window, Triangle& out) {
    if (t.beyond() == 0 || (half && t.beyond() != 2)) return false;
    if (t.beyond() < 3) t = clipped(t, half);
    float w0 = 1 / t.a.z, w1 = 1 / t.b.z, w2 = 1 / t.c.z;
    float x0 = t.a.x * w0, y0 = t.a.y * w0, x1 = t.b.x * w1, y1 = t.b.y * w1, x2 = t.c.x * w2, y2 = t.c.y * w2;
    float low_x = fminf(fminf(x0, x1), x2), high_x = fmaxf(fmaxf(x0, x1), x2);
    float low_y = fminf(fminf(y0, y1), y2), high_y = fmaxf(fmaxf(y0, y1), y2);
    float left = ceilf(fmaxf(low_x, window.left)), right = fminf(high_x, window.right);
    float top = ceilf(fmaxf(low_y, window.top)), bottom = fminf(high_y, window.bottom);
    float area = (x2 - x0) * (y1 - y0) - (x1 - x0) * (y2 - y0), inverse = 4 / area;
    if (!(left <= right && top <= bottom && area > LEAST_AREA)) return false;
    float slack = lesser((high_x - low_x + 1) * (high_y - low_y + 1) * (ROUNDING / 4) * inverse, MOST_SLACK);
    out = {(int)left, (int)top, (int)right, (int)bottom,
           (int)ceilf(fmaxf(low_x, 0)) >> 2, (int)ceilf(fmaxf(low_y, 0)) >> 2, x0 * 0.25f, y0 * 0.25f,
           (y0 - y2) * inverse, (x2 - x0) * inverse, (y1 - y0) * inverse, (x0 - x1) * inverse,
           slack, w0 - ((w1 - w0) + (w2 - w0)) * slack, w1 - w0, w2 - w0};
    return true;
}

__device__ int pixels_in(const Triangle& t) { return (t.right - t.left + 1) * (t.bottom - t.top + 1); }

// Every `step`-th pixel of the triangle's box. To round as the CPU does, it goes by way of a square's first tile.
__device__ void fill(const Window& window, const Triangle& t, int hit, int first, int step) {
    for (int i = first, width = t.right - t.left + 1; i < pixels_in(t); i += step) {
        int row = t.top + i / width, column = t.left + i % width;
        int is_right = (column / 4 - t.first_column) & 1, is_lower = (row / 4 - t.first_row) & 1;
        float x = (column * 0.25f - is_right) - t.x, y = (row * 0.25f - is_lower) - t.y;
        float u = fmaf(x, t.u_per_x, fmaf(y, t.u_per_y, t.slack)), v = fmaf(x, t.v_per_x, fmaf(y, t.v_per_y, t.slack));
        float rest = fmaf(t.slack, 3, 1) - u - v;
        if (is_lower) u += t.u_per_y, v += t.v_per_y, rest -= t.u_per_y + t.v_per_y;
        if (is_right) u += t.u_per_x, v += t.v_per_x, rest -= t.u_per_x + t.v_per_x;
        float nearness = fmaf(u, t.per_u, fmaf(v, t.per_v, t.nearness));
        if (u >= 0 && v >= 0 && rest >= 0 && nearness > 0) {
            Key key = (Key)__float_as_int(nearness) << 32 | ~(unsigned)hit;  // Of equals, the first instance wins.
            atomicMax(&window.pixels[(row - window.top) * SIDE + column - window.left], key);
        }
    }
}

// A triangle for each thread; -1 for none.
__device__ void draw_triangles(const VIEW& view, const MESH& mesh, const Window& window, int lane, int first_hit) {
    __shared__ int large[MOST_THREADS];
    Corners corners = lane < 0 ? Corners{} : corners_of(view, mesh, lane);
    for (int half = 0, halves = __syncthreads_or(corners.beyond() == 2) ? 2 : 1; half < halves; half++) {
        Triangle triangle;
        int size = set_up(corners, half, window, triangle) ? pixels_in(triangle) : 0;
        if (0 < size && size <= SMALL) fill(window, triangle, first_hit + lane, 0, 1);
        for (int count = pack(size > SMALL, lane, large), i = THREAD / WARP; i < count; i += THREADS / WARP) {
            set_up(corners_of(view, mesh, large[i]), half, window, triangle);
            fill(window, triangle, first_hit + large[i], THREAD % WARP, WARP);
        }
    }
}

// This thread's child, counting from `first` through those of the listed parents; -1 past them.
__device__ int child_of(const int* parents, int count, int first) {
    int i = first + THREAD;
    return i < count * LANES ? parents[i / LANES] * LANES + i % LANES : -1;
}

__device__ void draw_mesh(const VIEW& view, const MESH mesh, const Window& window, int first_hit) {
    __shared__ int groups[MOST_THREADS], blocks[MOST_THREADS];
    for (int first_group = 0; first_group * LANES < mesh.block_count; first_group += THREADS) {
        int group = first_group + THREAD;
        bool exists = group * LANES < mesh.block_count;
        int group_count = pack(exists && may_show(view, window, mesh.group_bounds, group), group, groups);
        for (int first_block = 0; first_block < group_count * LANES; first_block += THREADS) {
            int block = child_of(groups, group_count, first_block);
            int block_count = pack(block >= 0 && may_show(view, window, mesh.block_bounds, block), block, blocks);
            for (int first = 0; first < block_count * LANES; first += THREADS)
                draw_triangles(view, mesh, window, child_of(blocks, block_count, first), first_hit);
        }
    }
}

__device__ int lanes_of(const VIEW& view) { return view.mesh ? at<MESH>(view.mesh)->block_count * LANES : 0; }

__device__ void write_pixel(const RENDERING& job, const VIEW* view, Key key, long long episode, int row, int column) {
    long long index = (episode * job.height + row) * job.width + column;
    int lane = ~(unsigned)key;
    if (job.depth) at<float>(job.depth)[index] = key ? 1 / __int_as_float(key >> 32) : 0;
    if (!job.rgba && !job.semantic) return;
    for (; key && lane >= lanes_of(*view); view++) lane -= lanes_of(*view);
    if (job.semantic) at<int>(job.semantic)[index] = key ? view->semantic_id : 0;
    if (job.rgba) at<unsigned>(job.rgba)[index] = key ? shade(*view, lane, row, column) : 255u << 24;
}

// Blocks go by episode, and then by window, row after row.
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 3) render(const RENDERING job) {
    __shared__ Key pixels[SIDE * SIDE];
    __shared__ VIEW view;
    int across = (job.width + SIDE - 1) / SIDE, windows = across * ((job.height + SIDE - 1) / SIDE);
    long long episode = blockIdx.x / windows;
    int left = blockIdx.x % windows % across * SIDE, top = blockIdx.x % windows / across * SIDE;
    int right = lesser(left + SIDE, (int)job.width) - 1, bottom = lesser(top + SIDE, (int)job.height) - 1;
    Window window = {left, top, right, bottom, pixels};
    const VIEW* views = at<VIEW>(job.views) + episode * job.instances;

    SHARE_OF(i, SIDE * SIDE) pixels[i] = 0;
    for (int index = 0, first_hit = 0; index < job.instances; index++) {
        stage(view, views[index]);
        if (view.mesh) draw_mesh(view, *at<MESH>(view.mesh), window, first_hit);
        first_hit += lanes_of(view);
    }
    __syncthreads();
    SHARE_OF(i, SIDE * SIDE) {
        int row = top + i / SIDE, column = left + i % SIDE;
        if (row <= bottom && column <= right) write_pixel(job, views, pixels[i], episode, row, column);
    }
}
