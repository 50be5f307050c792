"""The commands of `taxograft relations`."""
