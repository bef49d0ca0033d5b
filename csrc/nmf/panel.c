#include "nmf/panel.h"

void fs_pack(fs_packed *matrix, const float *values, size_t row_step, size_t column_step, const float *row_scales) {
    for (int row = 0, size; row < matrix->rows; row += size) {
        size = fs_block_at(matrix, row);
        float *block = matrix->weights + (size_t)row * matrix->columns;
        for (size_t column = 0; column < (size_t)matrix->columns; column++) {
            const float *from = values + row * row_step + column * column_step;
            for (int i = 0; i < size; i++) *block++ = from[i * row_step] * (row_scales ? row_scales[row + i] : 1);
        }
    }
}

FS_INLINE void keep(const void *context, int row, int size, fs_line *sums) {
    fs_line *out = *(fs_line *const *)context + row;
    FS_UNROLL for (int i = 0; i < size; i++) FS_HALVES(h) out[i].half[h] = sums[i].half[h];
}

void fs_multiply(const fs_packed *matrix, const fs_line *in, fs_line *out) {
    fs_multiply_then(matrix, in, 0, keep, &out);
}

/* With a constant step and count this becomes a few vector instructions. */
FS_INLINE void copy_scaled(const char *from, fs_number type, ptrdiff_t step, int count, double scale, float *to) {
    float narrow;
    double wide;
    if (type == FS_FLOAT32)
        for (int i = 0; i < count; i++) memcpy(&narrow, from + i * step, 4), to[i] = narrow * (float)scale;
    else
        for (int i = 0; i < count; i++) memcpy(&wide, from + i * step, 8), to[i] = (float)(wide * scale);
}

/* A full panel from at least FS_LANES columns that lie side by side. The last square overlaps the one before. */
FS_INLINE void load_squares(const char *rows, fs_number type, ptrdiff_t row_step, int columns, double scale,
                            fs_line *panel) {
    const int size = type == FS_FLOAT32 ? 4 : 8;
    for (int h = 0; h < 2; h++, rows += FS_LANES * row_step)
        for (int next = 0; next < columns; next += FS_LANES) {
            const int column = (int)fs_least(next, columns - FS_LANES);
            float square[FS_LANES * FS_LANES];
            for (int i = 0; i < FS_LANES; i++)
                copy_scaled(rows + i * row_step + column * size, type, size, FS_LANES, scale, square + i * FS_LANES);
            vf turned[FS_LANES];
            fs_load_square(square, FS_LANES, turned);
            FS_UNROLL for (int i = 0; i < FS_LANES; i++) panel[column + i].half[h] = turned[i];
        }
}

void fs_load_panel(const fs_array *array, int64_t first, int columns, double scale, fs_line *panel) {
    const char *rows = (const char *)array->data + first * array->row_step;
    const ptrdiff_t row_step = array->row_step, column_step = array->column_step;
    const fs_number type = array->type;
    const int count = (int)fs_least(FS_PANEL, array->rows - first), size = type == FS_FLOAT32 ? 4 : 8;
    const bool whole_rows = count == FS_PANEL && column_step == size;
    if (whole_rows && columns >= FS_LANES) {
        if (type == FS_FLOAT32) load_squares(rows, FS_FLOAT32, row_step, columns, scale, panel);
        else load_squares(rows, FS_FLOAT64, row_step, columns, scale, panel);
    } else if (whole_rows && columns >= 4 && type == FS_FLOAT32 && ((uintptr_t)rows | row_step) % 4 == 0) {
        for (int next = 0; next < columns; next += 4) FS_HALVES(h) {
                int column = (int)fs_least(next, columns - 4);
                vf four[4];
                vf_load_columns4((const float *)(rows + h * FS_LANES * row_step) + column, row_step / 4, four);
                FS_UNROLL for (int i = 0; i < 4; i++) panel[column + i].half[h] = four[i] * (float)scale;
            }
    } else {
        if (count < FS_PANEL) memset(panel, 0, columns * sizeof *panel);
        for (int column = 0; column < columns; column++, rows += column_step) {
            float *to = (float *)(panel + column);
            if (count == FS_PANEL && row_step == size) copy_scaled(rows, type, size, FS_PANEL, scale, to);
            else copy_scaled(rows, type, row_step, count, scale, to);
        }
    }
}

void fs_store_panel(const fs_line *panel, int count, int columns, float *rows) {
    int done = 0;
    for (int h = 0; columns >= 4 && done + FS_LANES <= count; h++, done += FS_LANES) {
        for (int next = 0; next < columns; next += 4) {
            const int column = (int)fs_least(next, columns - 4);
            const fs_line *from = panel + column;
            vf four[4] = {from[0].half[h], from[1].half[h], from[2].half[h], from[3].half[h]};
            vf_store_columns4(rows + (size_t)done * columns + column, columns, four);
        }
    }
    for (size_t i = done; i < (size_t)count; i++)
        for (int column = 0; column < columns; column++)
            rows[i * columns + column] = ((const float *)&panel[column])[i];
}
