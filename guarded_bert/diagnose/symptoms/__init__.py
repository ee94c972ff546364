"""Error texts across versions, and what each means, the likeliest causes first."""

from . import checkpoints, machine, model, object_restores, records, training

SYMPTOMS = {
    **machine.SYMPTOMS,
    **records.SYMPTOMS,
    **checkpoints.SYMPTOMS,
    **object_restores.SYMPTOMS,
    **model.SYMPTOMS,
    **training.SYMPTOMS,
}
