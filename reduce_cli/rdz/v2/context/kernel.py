"""The inner loop of the context codec, for both directions. docs/format.md specifies its arithmetic.

It runs compiled or interpreted, with equal results: no value overflows 64 bits. numba checks no bounds, so
every index here is clamped, masked or below a count that the caller validated, whatever the coded data is.
"""

from typing import Any

TRACE_WIDTH = 4  # group, node, gradient, curvature
CONTEXTS_START = 5  # in `parameters`
# The fields of a context in `parameters`. The kernel writes the last two.
_PARTS_END, _MULTIPLIER, _SHIFT, _MASK, _FIRST_SLOT, _PRIOR, _FORGETTING, _BASE, _SLOT, CONTEXT_WIDTH = range(
    10
)
WEIGHTS_START = 6 * 24  # in `scratch`, after a stack of six fields for each level of the code tree
# Masking changes no index. It proves an index non-negative, which removes numba's test for wraparound, and it
# hides the length of a short loop from LLVM, whose vectorized form is slower.
_INDEX_MASK = 2**31 - 1
CODER_BYTES = 6  # the width of the range coder's registers
INITIAL_SPAN = 1 << 48
_MIN_SPAN = 1 << 40

type Buffer = Any  # a one-dimensional array, or a memoryview or list when interpreted


def code_stream(
    is_decoding: bool,
    codes: Buffer,
    target: int,
    size: int,
    starts: Buffer,
    counts: Buffer,
    parameters: Buffer,
    slots: Buffer,
    scratch: Buffer,
    sigmoid: Buffer,
    logit_table: Buffer,
    t_cumulative: Buffer,
    coder: Buffer,
    data: Buffer,
    trace: Buffer,
) -> int:
    """Encode or decode one stream. Return the entries written to `trace`, or -1 for invalid data.

    Args:
        is_decoding: Whether to read `data` and write `codes`, or the reverse.
        codes: All streams, concatenated. The code of this stream in a row is `codes[target + row]`.
        target: See `codes`.
        size: The number of distinct codes.
        starts: The first row of each group.
        counts: The rows of each group. They agree in all earlier streams, and are sorted by this one.
        parameters: The model, as `Model.build_parameters` lays it out.
        slots: Zeros. Each pair becomes a weight and the decrease of its variance from the prior.
        scratch: At least `WEIGHTS_START` plus the largest count plus 1 entries.
        sigmoid: The probability for each logit.
        logit_table: The logit for each 4096th of probability.
        t_cumulative: The cumulative t distribution.
        coder: The range coder's low end or code, its span, and its index in `data`.
        data: Bytes. The encoder's entries may have a carry in bit 8.
        trace: Receives `TRACE_WIDTH` entries for each binary decision, as long as it has space.
    """
    intercept, inverse_scale, group_variance = parameters[0], parameters[1], parameters[2]
    terms_start, parts_start = parameters[3], parameters[4] & _INDEX_MASK
    value, span, position = coder[0], coder[1], coder[2]
    trace_length = 0
    for group in range(len(starts)):
        row, count = int(starts[group]), int(counts[group])
        mean, term = intercept, terms_start & _INDEX_MASK
        while term < parts_start:
            mean += codes[parameters[term] + row & _INDEX_MASK] * parameters[term + 1]
            term = term + 2 & _INDEX_MASK
        mean = min(max(mean >> 8, -size << 16), size << 17)

        # Find each context's slots. Its node 0 holds an offset of the mean.
        context, part, offset, mean_variance = CONTEXTS_START, parts_start, 0, 0
        while context < terms_start:
            key = 0
            while part < parameters[context + _PARTS_END]:
                code = codes[parameters[part] + row & _INDEX_MASK]
                key += (code >> parameters[part + 1]) * parameters[part + 2]
                part = part + 3 & _INDEX_MASK
            base = (key & 0x7FFFFFFF) * parameters[context + _MULTIPLIER] >> parameters[context + _SHIFT]
            parameters[context + _BASE] = base
            if inverse_scale:
                slot = (
                    parameters[context + _FIRST_SLOT] + 2 * (base & parameters[context + _MASK]) & _INDEX_MASK
                )
                offset += slots[slot]
                mean_variance += parameters[context + _PRIOR] - slots[slot + 1]
            context = context + CONTEXT_WIDTH & _INDEX_MASK
        low, high, low_mass, middle_mass, high_mass = 0, size, 0, 0, 0
        if inverse_scale:
            mean += (min(max(offset, -1 << 25), 1 << 25) << 16) // inverse_scale
            high_mass = t_cumulative[1024]

        stack_top, code_sum = 0, 0
        while True:
            if high - low == 1:
                code_sum += low * count
                if is_decoding:
                    index = target + row & _INDEX_MASK
                    while index < target + row + count:
                        codes[index] = low
                        index = index + 1 & _INDEX_MASK
                if not stack_top:
                    break
                stack_top -= 6
                row, count, low = scratch[stack_top], scratch[stack_top + 1], scratch[stack_top + 2]
                high, low_mass, high_mass = (
                    scratch[stack_top + 3],
                    scratch[stack_top + 4],
                    scratch[stack_top + 5],
                )
                continue

            # Predict the probability of the upper half.
            middle = (low + high) >> 1
            if inverse_scale:
                tick = (((middle << 16) - mean >> 2) * inverse_scale >> 18) + (1 << 21)
                tick = 0 if tick < 0 else (1 << 22) - 1 if tick >= 1 << 22 else tick
                middle_mass = t_cumulative[tick >> 12]
                middle_mass += (t_cumulative[(tick >> 12) + 1] - middle_mass >> 12) * (tick & 4095)
            fraction = ((high_mass - middle_mass + high - middle) << 12) // (
                high_mass - low_mass + high - low
            )
            logit, variance, context = logit_table[fraction] << 12, group_variance, CONTEXTS_START
            while context < terms_start:
                slot = parameters[context + _BASE] + middle & parameters[context + _MASK]
                parameters[context + _SLOT] = slot = (
                    parameters[context + _FIRST_SLOT] + 2 * slot & _INDEX_MASK
                )
                logit += slots[slot]
                variance += parameters[context + _PRIOR] - slots[slot + 1]
                context = context + CONTEXT_WIDTH & _INDEX_MASK
            logit, variance = logit >> 12, variance >> 8
            probability = sigmoid[0 if logit < -4096 else 8192 if logit > 4096 else logit + 4096]
            curvature = probability * (65536 - probability)

            # Code the number of rows in the upper half.
            if count == 1:
                split = (span >> 16) * probability
                if is_decoding:
                    upper_count = 1 if value < split else 0
                else:
                    upper_count = 1 if codes[target + row] >= middle else 0
                start, span = (0, split) if upper_count else (split, span - split)
                error, effective_count = (upper_count << 16) - probability, 1
            else:
                # Beta-binomial weights, from the mean outwards. The cap only matters for extreme shapes.
                concentration = min((1 << 56) // ((variance + 1) * curvature), 1 << 20)
                alpha = (concentration * probability >> 16) + 1
                beta = (concentration * (65536 - probability) >> 16) + 1
                center = count * probability >> 16
                total = scratch[WEIGHTS_START + center] = 1 << 24
                for direction in range(2):
                    weight, index = 1 << 24, center
                    for _ in range(center if direction else count - center):
                        index += -1 if direction else 1
                        if weight:
                            lesser = index if direction else index - 1
                            above = (count - lesser) * (256 * lesser + alpha)
                            below = (lesser + 1) * (256 * (count - lesser - 1) + beta)
                            if direction:
                                above, below = below, above
                            weight = min(
                                weight * min(((above << 13) + below // 2) // below, 1 << 26) >> 13, 1 << 36
                            )
                            total += weight
                        scratch[WEIGHTS_START + index] = weight
                shift = 0
                while total >> shift >= 1 << 30:
                    shift += 1
                unit = span // ((total >> shift) + count + 1)
                upper_count = 0
                if is_decoding:
                    point = value // unit
                    if point > (total >> shift) + count:
                        return -1
                    total = scratch[WEIGHTS_START]
                    while (total >> shift) + upper_count < point:
                        upper_count += 1
                        total += scratch[WEIGHTS_START + upper_count]
                else:
                    for index in range(target + row, target + row + count):
                        upper_count += codes[index] >= middle
                    total = 0
                    for index in range(WEIGHTS_START, WEIGHTS_START + upper_count + 1):
                        total += scratch[index]
                start = ((total - scratch[WEIGHTS_START + upper_count]) >> shift) + upper_count
                start, span = unit * start, unit * ((total >> shift) + upper_count + 1 - start)
                error, effective_count = (upper_count << 16) // count - probability, min(count, 1024)
            value += -start if is_decoding else start
            while span < _MIN_SPAN:
                if position >= len(data):
                    return -1
                if is_decoding:
                    value = value << 8 | data[position]
                else:
                    data[position] = value >> 40
                    value = (value & (_MIN_SPAN - 1)) << 8
                span, position = span << 8, position + 1

            # Update the weights, as a Kalman filter with a diagonal covariance would.
            gradient, curvature = error * effective_count, curvature * effective_count >> 16
            if variance * count > 131072 and -40000 < error < 40000 and upper_count % count == 0:
                curvature >>= 1  # a unanimous outcome bounds an uncertain logit on one side only
            curvature = max(curvature, abs(gradient) >> 5)
            if trace_length < len(trace):
                damping = 65536 + (curvature * group_variance >> 24)
                trace[trace_length], trace[trace_length + 1] = group, middle
                trace[trace_length + 2] = (gradient << 16) // damping
                trace[trace_length + 3] = (curvature << 16) // damping
                trace_length += TRACE_WIDTH
            reciprocal = (1 << 40) // (65536 + (curvature * variance >> 16))
            gain, information = gradient * reciprocal * 369 >> 32, curvature * reciprocal >> 24
            context = CONTEXTS_START
            while context < terms_start:
                slot = parameters[context + _SLOT] & _INDEX_MASK
                decrease = slots[slot + 1]
                variance = parameters[context + _PRIOR] - decrease
                slots[slot] += variance * gain >> 20
                decrease -= decrease >> parameters[context + _FORGETTING]
                slots[slot + 1] = decrease + (variance * (variance * information >> 16) >> 24)
                context = context + CONTEXT_WIDTH & _INDEX_MASK

            if upper_count == count:
                low, low_mass = middle, middle_mass
            else:
                if upper_count:
                    count -= upper_count
                    scratch[stack_top], scratch[stack_top + 1] = row + count, upper_count
                    scratch[stack_top + 2], scratch[stack_top + 3] = middle, high
                    scratch[stack_top + 4], scratch[stack_top + 5] = middle_mass, high_mass
                    stack_top += 6
                high, high_mass = middle, middle_mass

        if inverse_scale:
            residual = ((code_sum << 16) // counts[group] + 32768 - mean >> 2) * inverse_scale >> 18
            reciprocal = (1 << 40) // ((4 << 16) + (mean_variance >> 8))
            gain, information = min(max(residual, -3 << 16), 3 << 16) * reciprocal >> 24, reciprocal >> 8
            context = CONTEXTS_START
            while context < terms_start:
                slot = parameters[context + _BASE] & parameters[context + _MASK]
                slot = parameters[context + _FIRST_SLOT] + 2 * slot & _INDEX_MASK
                decrease = slots[slot + 1]
                variance = parameters[context + _PRIOR] - decrease
                slots[slot] += variance * gain >> 20
                decrease -= decrease >> parameters[context + _FORGETTING]
                decrease += variance * (variance * information >> 16) >> 24
                # A hash collision may have raised this variance since `mean_variance` was summed.
                slots[slot + 1] = min(decrease, parameters[context + _PRIOR])
                context = context + CONTEXT_WIDTH & _INDEX_MASK
    coder[0], coder[1], coder[2] = value, span, position
    return trace_length
