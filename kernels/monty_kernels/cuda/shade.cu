// The colour of one pixel, as in shading.py.

// A repeating texture, sampled bilinearly, in 0..255.
__device__ Double sample_texture(const MATERIAL& material, double u, double v) {
    long long height = material.height, width = material.width;
    double x = (u - floor(u)) * width + 0.5, y = (ceil(v) - v) * height + 0.5;
    long long right = (long long)x, bottom = (long long)y;
    double across = x - right, down = y - bottom;
    auto texel = [&](long long row, long long column) {
        const unsigned char* rgb = at<unsigned char>(material.texture) + 3 * (row % height * width + column % width);
        return Double{(double)rgb[0], (double)rgb[1], (double)rgb[2]};
    };
    auto between = [&](long long row) {
        return texel(row, right + width - 1) * (1 - across) + texel(row, right) * across;
    };
    return between(bottom + height - 1) * (1 - down) + between(bottom) * down;
}

// Red, green, blue and alpha, from the lowest byte up.
__device__ unsigned shade(const VIEW& view, int lane, int row, int column) {
    const MESH& mesh = *at<MESH>(view.mesh);
    const float* corners = at<float>(mesh.blocks) + (long long)(lane / LANES) * BLOCK + lane % LANES;
    auto from_eye = [&](int k) { return widened(vec(corners + 3 * k * LANES, LANES)) - vec(view.eye); };
    Double a = from_eye(0), b = from_eye(1), c = from_eye(2), pixel = {(double)column, (double)row, 1};
    Double ray = {dot(vec(view.to_ray[0]), pixel), dot(vec(view.to_ray[1]), pixel), dot(vec(view.to_ray[2]), pixel)};
    Double weights = {fabs(dot(cross(b, c), ray)), fabs(dot(cross(c, a), ray)), fabs(dot(cross(a, b), ray))};
    double total = weights.x + weights.y + weights.z;
    weights = total > 1e-300 ? weights * (1 / total) : Double{1, 0, 0};

    long long face = at<int>(mesh.order)[lane];
    const int* vertices = at<int>(mesh.faces) + 3 * face;
    auto blend = [&](long long attribute, long long size, int k) {
        const float* values = at<float>(attribute) + k;
        return dot(Double{values[vertices[0] * size], values[vertices[1] * size], values[vertices[2] * size]}, weights);
    };
    const MATERIAL& material = at<MATERIAL>(mesh.materials)[at<int>(mesh.face_materials)[face]];
    Double texel = {255, 255, 255};
    if (material.texture) texel = sample_texture(material, blend(mesh.uv, 2, 0), blend(mesh.uv, 2, 1));
    auto stretched = [&](int k) { return blend(mesh.normals, 3, k) / view.scale[k]; };
    Double normal = {stretched(0), stretched(1), stretched(2)};
    double light = view.ambient + fmax(0.0, dot(normal, vec(view.light))) / fmax(sqrt(dot(normal, normal)), 1e-150);
    auto channel = [&](int k, double albedo) {
        return (unsigned)(fmin(albedo * blend(mesh.colors, 3, k) * material.color[k] * light, 255.0) + 0.5) << 8 * k;
    };
    return channel(0, texel.x) | channel(1, texel.y) | channel(2, texel.z) | 255u << 24;
}
