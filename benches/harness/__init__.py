"""Times Shapewise beside other CPU tensor engines. See README.md."""
