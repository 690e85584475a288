"""The torch modules. They import only each other and libraries, because their code is published with some models."""
