"""The categorical palette of the plots and pages."""

# Each has a contrast ratio of at least 4.5 against white. Consecutive entries differ most in hue.
COLOURS = (
    *("#1f6fb2", "#c93c50", "#1d8049", "#b05e00", "#7b4fa3", "#00808a", "#8c564b", "#bd3d95"),
    *("#687a00", "#26358c", "#d43d00", "#0b5345", "#8f1254", "#8a7100", "#5865e0", "#4d5966"),
    *("#8a1f11", "#a238d6", "#3d6b1a", "#0b4f71", "#5c3d00", "#d6246e", "#4a1a70", "#70757d"),
)
