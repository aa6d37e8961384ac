from app.model.base import Resource


class HorizontalPodAutoscaler(Resource):
    pass
