"""Where TensorFlow and Keras write files: a module, and an attribute in it."""

RECORD_WRITER = ("python.lib.io.tf_record", "TFRecordWriter")

# The hook saves step 0 as soon as there is a session.
FIRST_SAVE = ("tensorflow", "compat.v1.train.CheckpointSaverHook.after_create_session")
SAVES = (
    ("tensorflow", "compat.v1.train.Saver.save"),
    ("tensorflow", "compat.v1.train.CheckpointManager.save"),  # It also deletes old ones.
    *(
        ("tensorflow", f"compat.{api}.train.Checkpoint.{method}")
        for api in ("v1", "v2")
        for method in ("save", "write")
    ),
    *(
        (module, f"{cls}.{method}")
        for module, cls in (
            ("keras", "Model"),
            ("tf_keras", "Model"),
            ("python.keras.engine.network", "Network"),  # TensorFlow 1.15's
        )
        for method in ("save", "save_weights")
    ),
)
