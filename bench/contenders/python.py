"""usage: python.py estimator|keras|torch|jax WORKLOAD_AS_JSON

Trains one of the workloads of specs.ts in a Python framework, reads the loss on the host after every step, and
prints what stopwatch.ts prints.
"""

import json
import os
import resource
import sys
import tempfile
import time
from functools import partial

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
import numpy as np

FRAMEWORK, SPEC = sys.argv[1], json.loads(sys.argv[2])
FRONT, WIDTHS, HIDDEN, CLASSES = SPEC["front"], SPEC["widths"], SPEC["hidden"], SPEC["classes"]
RATE = SPEC["learningRate"]
BATCH_SIZE, USES_ADAGRAD = SPEC["batchSize"], SPEC["optimizer"] == "adagrad"
VOCABULARY_SIZES, HEAD_WIDTH = (100_000, 20_000), 32
# The channels in, the channels out and the stride of each residual block.
STAGES = [(WIDTHS[max(k - 1, 0)], filters, 2 if k else 1) for k, filters in enumerate(WIDTHS)]
WARM_UP_SECS, COUNTED_SECS = 1, 3

random = np.random.default_rng(0)
ROWS = 50 * BATCH_SIZE
if FRONT == "embeddings":
    X = np.stack([random.integers(size, size=ROWS) for size in VOCABULARY_SIZES], 1).astype("int32")
elif FRONT == "transformer":
    X = random.integers(CLASSES, size=(ROWS, *SPEC["shape"])).astype("int32")
else:
    X = random.random((ROWS, *SPEC["shape"]), dtype="float32")
Y = random.integers(CLASSES, size=X.shape if FRONT == "transformer" else ROWS).astype("int32")
BATCHES = [(X[start : start + BATCH_SIZE], Y[start : start + BATCH_SIZE]) for start in range(0, ROWS, BATCH_SIZE)]


class Stopwatch:
    def __init__(self):
        self.called_at = time.perf_counter()
        self.first_step_at = self.counting_from = None
        self.steps = 0

    def tick(self, loss):
        assert np.isfinite(float(loss))
        now = time.perf_counter()
        self.first_step_at = self.first_step_at or now
        if self.counting_from is None:
            if now - self.first_step_at >= WARM_UP_SECS:
                self.counting_from = now
            return
        self.steps += 1
        if now - self.counting_from < COUNTED_SECS:
            return
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        measurement = {
            "stepsPerSecond": self.steps / (now - self.counting_from),
            "firstStepMs": 1000 * (self.first_step_at - self.called_at),
            "peakMegabytes": peak / (2**20 if sys.platform == "darwin" else 2**10),
        }
        print(json.dumps(measurement), flush=True)
        os._exit(0)


def repeat(step, batches):
    stopwatch = Stopwatch()
    while True:
        for x, y in batches:
            stopwatch.tick(step(x, y))


def tensorflow_input(tf):
    return tf.data.Dataset.from_tensor_slices((X, Y)).batch(BATCH_SIZE, drop_remainder=True).cache().repeat().prefetch(2)


def keras_transformer(layers, tokens):
    class Positions(layers.Layer):
        def build(self, shape):
            self.table = self.add_weight(name="table", shape=shape[1:])

        def call(self, x):
            return x + self.table

    x = Positions()(layers.Embedding(CLASSES, WIDTHS[0])(tokens))
    for width in WIDTHS:
        normed = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(width // HEAD_WIDTH, HEAD_WIDTH)(normed, normed, use_causal_mask=True)
        x = x + layers.Dense(width)(layers.Dense(4 * width, activation="gelu")(layers.LayerNormalization()(x)))
    return layers.LayerNormalization()(x)


def keras_residual(layers, images):
    def conv(x, filters, size, stride=1):
        x = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(x, training=True)

    x = layers.ReLU()(conv(images, WIDTHS[0], 3))
    for _, filters, stride in STAGES:
        body = conv(layers.ReLU()(conv(x, filters, 3, stride)), filters, 3)
        x = layers.ReLU()(body + (x if stride == 1 else conv(x, filters, 1, stride)))
    return layers.GlobalAveragePooling2D()(x)


def keras_logits(layers, x):
    if FRONT == "convolutions":
        for filters in WIDTHS:
            x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, activation="relu")(x))
        x = layers.Flatten()(x)
    elif FRONT == "embeddings":
        x = layers.Concatenate()([layers.Embedding(size, *WIDTHS)(x[:, k]) for k, size in enumerate(VOCABULARY_SIZES)])
    elif FRONT == "lstm":
        x = layers.LSTM(*WIDTHS)(x)
    elif FRONT == "transformer":
        x = keras_transformer(layers, x)
    elif FRONT == "residual":
        x = keras_residual(layers, x)
    for units in HIDDEN:
        x = layers.Dense(units, activation="relu")(x)
    return layers.Dense(CLASSES)(x)


def run_estimator():
    import tensorflow as tf

    v1 = tf.compat.v1

    def model_fn(features, labels, mode):
        logits = keras_logits(tf.keras.layers, features)
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))

        class ReadLoss(v1.train.SessionRunHook):
            def before_run(self, context):
                return v1.train.SessionRunArgs(loss)

            def after_run(self, context, values):
                stopwatch.tick(values.results)

        optimizer = (v1.train.AdagradOptimizer if USES_ADAGRAD else v1.train.AdamOptimizer)(RATE)
        train_op = optimizer.minimize(loss, global_step=v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[ReadLoss()])

    estimator = tf.estimator.Estimator(model_fn, tempfile.mkdtemp())
    stopwatch = Stopwatch()
    estimator.train(lambda: tensorflow_input(tf))


def run_keras():
    import keras
    import tensorflow as tf

    inputs = keras.Input(X.shape[1:], dtype=str(X.dtype))
    model = keras.Model(inputs, keras_logits(keras.layers, inputs))
    optimizer = (keras.optimizers.Adagrad if USES_ADAGRAD else keras.optimizers.Adam)(RATE)
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    stopwatch = Stopwatch()
    read_loss = keras.callbacks.LambdaCallback(on_train_batch_end=lambda _, logs: stopwatch.tick(logs["loss"]))
    model.fit(tensorflow_input(tf), steps_per_epoch=10**8, callbacks=[read_loss], verbose=0)


def run_torch():
    import torch
    from torch import nn

    class Embeddings(nn.ModuleList):
        def forward(self, ids):
            return torch.cat([table(ids[:, k]) for k, table in enumerate(self)], 1)

    class LastOutput(nn.LSTM):
        def forward(self, x):
            return super().forward(x)[0][:, -1]

    class Positions(nn.Embedding):
        def forward(self, x):
            return x + self.weight

    class Attention(nn.Module):
        def forward(self, x):
            queries, keys, values = x.unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
            heads = nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
            return heads.transpose(1, 2).flatten(2)

    class Residual(nn.Module):
        def __init__(self, *body, skip=None):
            super().__init__()
            self.body, self.skip = nn.Sequential(*body), skip or nn.Identity()

        def forward(self, x):
            return self.body(x) + self.skip(x)

    def conv(channels, filters, size, stride=1):
        return nn.Sequential(nn.Conv2d(channels, filters, size, stride, size // 2, bias=False), nn.BatchNorm2d(filters))

    layers = []
    if FRONT == "convolutions":
        for channels, filters in zip([X.shape[-1], *WIDTHS], WIDTHS):
            layers += [nn.Conv2d(channels, filters, 3), nn.ReLU(), nn.MaxPool2d(2)]
        layers.append(nn.Flatten())
    elif FRONT == "embeddings":
        layers.append(Embeddings(nn.Embedding(size, *WIDTHS, sparse=True) for size in VOCABULARY_SIZES))
    elif FRONT == "lstm":
        layers.append(LastOutput(X.shape[-1], *WIDTHS, batch_first=True))
    elif FRONT == "transformer":
        layers += [nn.Embedding(CLASSES, WIDTHS[0]), Positions(X.shape[1], WIDTHS[0])]
        for width in WIDTHS:
            layers.append(Residual(nn.LayerNorm(width), nn.Linear(width, 3 * width), Attention(), nn.Linear(width, width)))
            layers.append(Residual(nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)))
        layers.append(nn.LayerNorm(WIDTHS[-1]))
    elif FRONT == "residual":
        layers += [conv(X.shape[-1], WIDTHS[0], 3), nn.ReLU()]
        for channels, filters, stride in STAGES:
            skip = None if stride == 1 else conv(channels, filters, 1, stride)
            layers += [Residual(conv(channels, filters, 3, stride), nn.ReLU(), conv(filters, filters, 3), skip=skip), nn.ReLU()]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    for units in HIDDEN:
        layers += [nn.LazyLinear(units), nn.ReLU()]
    model = nn.Sequential(*layers, nn.LazyLinear(CLASSES))

    batches = [(torch.tensor(x), torch.tensor(y).long()) for x, y in BATCHES]
    if X.ndim == 4:
        batches = [(x.permute(0, 3, 1, 2), y) for x, y in batches]
    model(batches[0][0])
    model = model.to(memory_format=torch.channels_last)
    if USES_ADAGRAD:
        # The fused update does not take sparse gradients.
        fused = FRONT != "embeddings" or None
        optimizer = torch.optim.Adagrad(model.parameters(), RATE, initial_accumulator_value=0.1, fused=fused)
    else:
        optimizer = torch.optim.Adam(model.parameters(), RATE, fused=True)

    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten())
        loss.backward()
        optimizer.step()
        return loss.item()

    repeat(step, batches)


def run_jax():
    import jax
    import jax.numpy as jnp

    def weight(*shape):
        return jnp.asarray(random.normal(0, np.prod(shape[:-1]) ** -0.5, shape), "float32")

    def layer(*shape):
        return weight(*shape), jnp.zeros(shape[-1])

    def scale_and_shift(width):
        return jnp.ones(width), jnp.zeros(width)

    def normalized_filter(size, channels, filters):
        return weight(size, size, channels, filters), scale_and_shift(filters)

    def dense(layer, x):
        return x @ layer[0] + layer[1]

    def normalize(layer, x, axes=-1):
        return (x - x.mean(axes, keepdims=True)) * jax.lax.rsqrt(x.var(axes, keepdims=True) + 1e-3) * layer[0] + layer[1]

    def convolve(x, kernel, stride, padding):
        return jax.lax.conv_general_dilated(x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))

    def convolutions(layers, x):
        for kernel, bias in layers:
            x = jax.nn.relu(convolve(x, kernel, 1, "VALID") + bias)
            x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x.reshape(BATCH_SIZE, -1)

    def lstm(layer, x):
        def cell(state, row):
            i, f, g, o = jnp.split(dense(layer, jnp.concatenate([row, state[0]], 1)), 4, 1)
            carry = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(carry), carry), None

        return jax.lax.scan(cell, (jnp.zeros((BATCH_SIZE, *WIDTHS)),) * 2, x.swapaxes(0, 1))[0][0]

    def transformer(layers, tokens):
        table, positions, blocks, last = layers
        x = table[tokens] + positions
        for first, to_heads, from_heads, second, up, down in blocks:
            heads = dense(to_heads, normalize(first, x)).reshape(*tokens.shape, 3, -1, HEAD_WIDTH)
            attended = jax.nn.dot_product_attention(*jnp.moveaxis(heads, 2, 0), is_causal=True)
            x = x + dense(from_heads, attended.reshape(x.shape))
            x = x + dense(down, jax.nn.gelu(dense(up, normalize(second, x)), approximate=False))
        return normalize(last, x)

    def transformer_layers():
        def block(n):
            return scale_and_shift(n), layer(n, 3 * n), layer(n, n), scale_and_shift(n), layer(n, 4 * n), layer(4 * n, n)

        tables = weight(CLASSES, WIDTHS[0]), weight(X.shape[1], WIDTHS[0])
        return *tables, [block(width) for width in WIDTHS], scale_and_shift(WIDTHS[-1])

    def residual(layers, x):
        def conv(layer, x, stride=1):
            return normalize(layer[1], convolve(x, layer[0], stride, "SAME"), (0, 1, 2))

        x = jax.nn.relu(conv(layers[0], x))
        for (first, second, skip), (_, _, stride) in zip(layers[1], STAGES):
            x = jax.nn.relu(conv(second, jax.nn.relu(conv(first, x, stride))) + (conv(skip, x, stride) if skip else x))
        return x.mean((1, 2))

    def residual_layers():
        def block(channels, filters, stride):
            skip = None if stride == 1 else normalized_filter(1, channels, filters)
            return normalized_filter(3, channels, filters), normalized_filter(3, filters, filters), skip

        return normalized_filter(3, X.shape[-1], WIDTHS[0]), [block(*stage) for stage in STAGES]

    front, make_front = {
        "none": (lambda _, x: x, list),
        "embeddings": (lambda _, x: x, list),
        "convolutions": (convolutions, lambda: [layer(3, 3, *pair) for pair in zip([X.shape[-1], *WIDTHS], WIDTHS)]),
        "lstm": (lstm, lambda: layer(X.shape[-1] + WIDTHS[0], 4 * WIDTHS[0])),
        "transformer": (transformer, transformer_layers),
        "residual": (residual, residual_layers),
    }[FRONT]
    params = {"front": make_front()}
    if FRONT == "embeddings":
        features = len(VOCABULARY_SIZES) * WIDTHS[0]
    else:
        features = jax.eval_shape(front, params["front"], BATCHES[0][0]).shape[-1]
    params["dense"] = [layer(*pair) for pair in zip((features, *HIDDEN), (*HIDDEN, CLASSES))]
    tables = [(weight(size, *WIDTHS), jnp.full((size, *WIDTHS), 0.1)) for size in VOCABULARY_SIZES if FRONT == "embeddings"]

    def loss_of(params, x, y):
        x = front(params["front"], x)
        *hidden, last = params["dense"]
        for each in hidden:
            x = jax.nn.relu(dense(each, x))
        return -jnp.take_along_axis(jax.nn.log_softmax(dense(last, x)), y[..., None], -1).mean()

    def update_rows(table, squares, ids, gradient):
        squares = squares.at[ids].add(gradient * gradient)
        return table.at[ids].add(-RATE * gradient / jnp.sqrt(squares[ids])), squares

    @partial(jax.jit, donate_argnums=0)
    def update(state, x, y):
        params, means, squares, count, tables = state
        if tables:
            rows = jnp.concatenate([table[x[:, k]] for k, (table, _) in enumerate(tables)], 1)
            loss, (gradients, row_gradients) = jax.value_and_grad(loss_of, (0, 1))(params, rows, y)
            parts = jnp.split(row_gradients, len(tables), 1)
            tables = [update_rows(*tables[k], x[:, k], part) for k, part in enumerate(parts)]
        else:
            loss, gradients = jax.value_and_grad(loss_of)(params, x, y)
        each = jax.tree.map
        if USES_ADAGRAD:
            squares = each(lambda v, g: v + g * g, squares, gradients)
            params = each(lambda p, g, v: p - RATE * g / jnp.sqrt(v + 0.1), params, gradients, squares)
        else:
            means = each(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
            squares = each(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
            rate = RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
            params = each(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-7), params, means, squares)
        return (params, means, squares, count + 1, tables), loss

    state = (params, jax.tree.map(jnp.zeros_like, params), jax.tree.map(jnp.zeros_like, params), jnp.float32(1), tables)

    def step(x, y):
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    repeat(step, [(jnp.asarray(x), jnp.asarray(y)) for x, y in BATCHES])


{"estimator": run_estimator, "keras": run_keras, "torch": run_torch, "jax": run_jax}[FRAMEWORK]()
