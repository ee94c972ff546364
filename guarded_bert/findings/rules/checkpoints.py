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
        meaning="PyTorch, safetensors and HDF5 weights, archives, git-lfs pointers, Hub modules "
        "and object-based checkpoints cannot initialise a model by variable name.",
        fix="Unpack, download or convert it, as the finding says.",
        switch_off="Never.",
        symptoms=("not an sstable (bad magic number)",),
        stands_for=("DataLossError",),
    ),
    Rule(
        "checkpoint-truncated",
        "error",
        "A checkpoint file is short or absent",
        meaning="A download or a save did not finish. The index still lists every variable, so "
        "TensorFlow fails only when it restores them, and does not name the file. "
        "Damage to tensors that the run will not read is a warning.",
        fix="Download or copy the checkpoint again. In output_dir, go back to the newest "
        "intact checkpoint.",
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
        meaning="Bytes changed after the save, or the index and the data come from different "
        "saves. A bad index block silently hides variables.",
        fix="Download or copy all of the checkpoint's files again. In output_dir, go back "
        "to the newest intact checkpoint.",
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
        meaning="The config describes another model than the checkpoint holds, or the head has "
        "another number of labels. TensorFlow names only the first variable, and "
        "through a scope map it can load a wrong shape without a word.",
        fix="Use the config that came with the checkpoint. To keep a head of another size "
        "fresh, or to extend a vocabulary, pass fresh_head or grow_vocab to "
        "init_from_checkpoint, or the matching --guard_ flag to the trainer.",
        switch_off="Never.",
        symptoms=("doesn't match with shape of tensor",),
        stands_for=("ValueError",),
    ),
    Rule(
        "weights-not-loaded",
        "error",
        "The checkpoint leaves the encoder, or part of it, random",
        meaning="The usual assignment map keeps only the names that both sides have, so a "
        "different scope or spelling loads nothing and says nothing. So does a restore from "
        "the wrong root, or into a model that is then built again. A new head and variables that "
        "a model adds are fine; a newly initialised pooler or second encoder is a warning.",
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
