"""Rules on checkpoints and on the weights loaded from them."""

from .rule import Rule

RULES = (
    Rule(
        "checkpoint-path",
        "error",
        "The path does not name a checkpoint",
        meaning="A checkpoint is named by the prefix that its .index and .data files share, or "
        "by a folder whose `checkpoint` state file points to one. A path that ends in "
        ".index opens with no variables, so the job silently starts from random "
        "weights.",
        fix="Pass the prefix, such as `bert_model.ckpt` or `model.ckpt-1000`.",
        switch_off="Never.",
        symptoms=(
            "not an sstable (bad magic number)",
            "file is too short to be an sstable",
            "Failed to find any matching files for",
            "Couldn't find 'checkpoint' file or checkpoints in given directory",
        ),
        stands_for=("NotFoundError", "DataLossError", "ValueError"),
    ),
    Rule(
        "checkpoint-format",
        "error",
        "The file is not a name-based TensorFlow checkpoint",
        meaning="BERT's scripts load variables by name from a TensorFlow checkpoint. They "
        "cannot load PyTorch, safetensors or HDF5 weights, an archive, a git-lfs pointer, a "
        "Hub module or an object-based checkpoint.",
        fix="Unpack, download or convert it, as the finding says. `guarded-bert convert` turns "
        "a Hugging Face BERT into a checkpoint.",
        switch_off="Never.",
        symptoms=("not an sstable (bad magic number)",),
        stands_for=("DataLossError",),
    ),
    Rule(
        "checkpoint-truncated",
        "error",
        "A checkpoint file is cut short or missing",
        meaning="A download or a save did not finish. The index still lists every variable, so "
        "TensorFlow fails only when it restores them, and does not name the file. "
        "Damage to tensors that the run will not read is a warning.",
        fix="Download or copy the checkpoint again. If it is in the job's output folder, "
        "resume from the newest intact checkpoint there.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=(
            "Read less bytes than requested",
            "Read fewer bytes than requested",
        ),
        stands_for=("DataLossError",),
    ),
    Rule(
        "checkpoint-corrupt",
        "error",
        "A tensor or an index block fails its checksum",
        meaning="Bytes changed after the save, or the .index and .data files come from "
        "different saves. If the index is damaged, TensorFlow may leave variables out without "
        "an error.",
        fix="Download or copy all of the checkpoint's files again. If it is in the job's "
        "output folder, resume from the newest intact checkpoint there.",
        switch_off="Never.",
        symptoms=("Checksum does not match: stored", "block checksum mismatch"),
        stands_for=("DataLossError",),
    ),
    Rule(
        "checkpoint-not-finite",
        "error",
        "Weights hold NaN or infinity",
        meaning="The run that saved them had diverged, and the loss will be NaN from the first "
        "step.",
        fix="Start from an earlier checkpoint.",
        switch_off="When a tensor holds infinity by design, as some masks do.",
        symptoms=("NaN loss during training.",),
    ),
    Rule(
        "variable-mismatch",
        "error",
        "Variables differ in shape or type from the checkpoint's tensors",
        meaning="The config describes another model than the one in the checkpoint, or the "
        "head has another number of labels. TensorFlow names only the first variable that "
        "differs. If the assignment map names whole scopes, it may even load a wrong shape "
        "without an error.",
        fix="Use the config that came with the checkpoint. To start a new head of another "
        "size, or to add tokens to the vocabulary, pass fresh_head=True or grow_vocab=True to "
        "this package's init_from_checkpoint. For `pretrain`, the flags are "
        "--guard_fresh_head and --guard_grow_vocab.",
        switch_off="Never.",
        symptoms=(
            "doesn't match with shape of tensor",
            "Layer weight shape (50, 4) not compatible with provided weight shape (51, 4)",
        ),
        stands_for=("ValueError",),
    ),
    Rule(
        "weights-not-loaded",
        "error",
        "The checkpoint leaves the encoder, or part of it, random",
        meaning="BERT's assignment map keeps only the names that both the model and the "
        "checkpoint have. If their scopes or spellings differ, nothing loads, and TensorFlow "
        "does not say so. The same happens when tf.train.Checkpoint is given other attribute "
        "names than at the save, or when the model is built again after the load. A new head, "
        "or any other variable that the model adds, is fine. A newly initialised pooler or "
        "second encoder is a warning.",
        fix="Map the names as the finding says, or use a checkpoint of this model.",
        switch_off="When part of the encoder should be newly initialised. Prefer naming it in "
        "allow_missing.",
        stands_for=("ValueError",),
    ),
    Rule(
        "weights-unused",
        "warning",
        "The checkpoint has encoder layers that the model drops",
        meaning="num_hidden_layers is lower than the checkpoint's.",
        fix="Use the config that came with the checkpoint.",
        switch_off="When cutting the model down on purpose.",
    ),
)
